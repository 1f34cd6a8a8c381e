"""Turns the code in the README and docs/ into programs: extract.py SOURCE_FOLDER OUTPUT_FOLDER.

A `cpp` block with a `main` becomes a program of its own. The others are statements, and those of
a page run in order in pages.cpp, each in a scope inside the last. Besides:

- `<!-- cpp ... -->` holds statements that the reader does not see, such as sample data.
- A line that ends in `// raises` must raise lacuna::Error.
- A block that starts with `// Needs a GPU.` runs only with one. With another `// Needs ...` it is
  only compiled.
- A block of any language that is marked `quoted` must stand in a file that is built.

It prints a line for each test: its name (or - for none), its program, and any argument.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

BLOCK = re.compile(
    r"^ *```(?P<info>[^\n]*)\n(?P<shown>.*?)^ *```$|^ *<!-- cpp\s(?P<hidden>.*?)-->",
    re.MULTILINE | re.DOTALL,
)
INCLUDE = re.compile(r"^ *#include.*$", re.MULTILINE)
RAISES = re.compile(r"^(.*); +// raises$", re.MULTILINE)
QUOTED_FOLDERS = ("examples", "src", "tests")


@dataclass
class Block:
    page: Path
    line: int
    tags: list[str]
    code: str

    @property
    def position(self) -> str:
        return f'#line {self.line} "{self.page}"\n'

    @property
    def need(self) -> str | None:
        need = re.match(r"\s*// Needs (.*)", self.code)
        return need[1] if need else None


def read_blocks(root: Path, page: Path) -> Iterator[Block]:
    text = (root / page).read_text(encoding="utf-8")
    for match in BLOCK.finditer(text):
        part = "hidden" if match["info"] is None else "shown"
        tags = ["cpp"] if part == "hidden" else match["info"].split()
        yield Block(page, text.count("\n", 0, match.start(part)) + 1, tags, match[part])


def unindented(code: str) -> str:
    return "".join(line.strip() + "\n" for line in code.splitlines() if line.strip())


def quotable_code(root: Path) -> str:
    files = (
        file
        for folder in QUOTED_FOLDERS
        for file in (root / folder).rglob("*")
        if file.suffix in (".cpp", ".h", ".txt")
    )
    return "".join(unindented(file.read_text(encoding="utf-8")) for file in files)


def statements(block: Block) -> str:
    """Opens one scope, which the page closes at its end."""
    code = block.position + RAISES.sub(r"expect_error([&] { \1; });", INCLUDE.sub("", block.code))
    if block.need is None:
        return f"{{\n{code}\n"
    condition = "cuda::is_available()" if block.need.startswith("a GPU") else "false"
    return f"if ({condition}) {{\n{code}\n}}\n{{\n"


def write_if_changed(path: Path, text: str) -> None:
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.write_text(text, encoding="utf-8")


def extract(root: Path, output: Path) -> None:
    quotable = quotable_code(root)
    includes = {'#include "manual/pages.h"'}
    functions = []
    for page in [Path("README.md"), *sorted(p.relative_to(root) for p in root.glob("docs/*.md"))]:
        scopes = []
        programs = 0
        for block in read_blocks(root, page):
            if "quoted" in block.tags:
                if unindented(block.code) not in quotable:
                    scopes.append(f"{{\n{block.position}#error no file holds this quotation\n")
            elif block.tags == ["cpp"] and re.search(r"^ *int main\(", block.code, re.MULTILINE):
                programs += 1
                program = f"{page.stem}_{programs}"
                write_if_changed(output / f"{program}.cpp", block.position + block.code)
                print(program if block.need is None else "-", program)
            elif block.tags == ["cpp"]:
                includes.update(line.strip() for line in INCLUDE.findall(block.code))
                scopes.append(statements(block))
        if scopes:
            body = "".join(scopes) + "}" * len(scopes)
            functions.append(f'{{"{page.stem}", [] {{\n{body}}}}},\n')
            print(page.stem, "pages", page.stem)

    write_if_changed(
        output / "pages.cpp",
        "\n".join(sorted(includes))
        + "\n\nusing namespace lacuna;\nnamespace F = nn::functional;\n\n"
        + "int main(int, char** argv) {\nconst Pages pages = {\n"
        + "".join(functions)
        + "};\npages.at(argv[1])();\n}\n",
    )


if __name__ == "__main__":
    extract(Path(sys.argv[1]), Path(sys.argv[2]))
