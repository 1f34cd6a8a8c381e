"""A Doxygen input filter that shows the headers' plain comments, which Doxygen would drop.

One before the first namespace describes the file. One between declarations heads a section, which
ends at the next blank line if none follows the comment, and otherwise at the next section or with
its scope. Lines keep their numbers.
"""

import re
import sys
from pathlib import Path

COMMENT = re.compile(
    r"^( {0,2})//(?: (?!NOLINT|clang-format).*)?\n(?:\1//(?: .*)?\n)*", re.MULTILINE
)


def text_of(comment: re.Match[str]) -> str:
    return re.sub(r"^ *// ?", "", comment[0].rstrip(), flags=re.MULTILINE)


def with_sections(header: str) -> str:
    namespace = header.find("\nnamespace ")
    edits = [(0, 0, r"/** \file */ ")]
    for comment in COMMENT.finditer(header):
        start, end, indent = comment.start(), comment.end() - 1, comment[1]
        stands_alone = header.startswith("\n\n", end)
        if start < namespace:
            if stands_alone:
                # The command takes the blank line above.
                edits.append((start - 1, end, f"/** \\file\n\\brief {text_of(comment)} */"))
        elif stands_alone or not indent:
            last = rf"^({indent}// |}}| private:)" if stands_alone else r"^(\}|$)"
            stop = re.compile(last, re.MULTILINE).search(header, end + 1)
            if stop is None:
                continue
            title, *rest = re.split(r"(?<=\.)(?=\s)", text_of(comment), maxsplit=1)
            heading = (
                " ".join(title.replace("`", "").split()) + r" \ilinebr " + "\n" * title.count("\n")
            )
            edits.append((start, end, rf"/** \name {heading}{''.join(rest)} */ /** @{{ */"))
            edits.append((stop.start(), stop.start(), "/** @} */ "))
    for start, end, replacement in sorted(edits, reverse=True):
        header = header[:start] + replacement + header[end:]
    return header


if __name__ == "__main__":
    sys.stdout.write(with_sections(Path(sys.argv[1]).read_text(encoding="utf-8")))
