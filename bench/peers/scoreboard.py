"""Times lacuna and its peers by turns on the same inputs, and prints the report in Markdown."""

import argparse
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import report
from timing import fastest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
START = time.monotonic()

Command = list[str | Path]

# Each library that picks its own instructions has a variable that limits them.
AVX2_ONLY = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "FBGEMM_ENABLE_INSTRUCTIONS": "AVX2",
    "LIBXSMM_TARGET": "hsw",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
}


def output_of(command: Command, environment: dict[str, str] | None = None) -> str:
    variables = os.environ | (environment or {})
    return subprocess.check_output(command, env=variables, text=True)


def log(message: str) -> None:
    print(f"== {time.monotonic() - START:.0f}s: {message}", file=sys.stderr, flush=True)


def machine_name(device: str, threads: int, avx2: bool) -> str:
    if device == "cuda":
        return output_of(["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]).split("\n")[0]
    fields = dict(re.findall(r"^(.*?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    name = platform.machine()
    if "model name" in fields and "cpu family" in fields:
        # A virtual machine often gives the brand alone.
        flags = fields["flags"].split()
        vectors = "AVX-512" if "avx512f" in flags else "AVX2" if "avx2" in flags else "SSE"
        vectors = "held to AVX2" if avx2 else vectors
        details = f"family {fields['cpu family']}, model {fields['model']}, {vectors}"
        name = f"{fields['model name']} ({details})"
    return f"{name}, {threads} thread{'s' * (threads > 1)}"


def peer_commands(device: str, inputs: Path, beat: Path, only: list[str]) -> dict[str, Command]:
    run, script = HERE / "run", HERE / "time_peer.py"
    options: Command = [inputs, "--device", device, "--beat", beat, "--only", *only]
    if device == "cpu":
        return {
            "PyTorch": [run, "pytorch", script, "pytorch", *options],
            "DGL": [run, "dgl", script, "dgl", *options],
            "libtorch": [run, "libtorch", HERE / "libtorch.cpp", *only],
        }
    # A build of PyTorch must suit the GPU's driver, so it is the caller's own.
    commands: dict[str, Command] = {"PyTorch": [sys.executable, script, "pytorch", *options]}
    if shutil.which("nvcc"):
        commands["cuSPARSE"] = [run, "cusparse", inputs, "small", "large"]
    else:
        log("cuSPARSE is left out, since there is no nvcc")
    return commands


def time_peers(commands: dict[str, Command], threads: int, huge_pages: bool, results: Path) -> None:
    # Huge pages spare PyTorch the page faults of each large new tensor, but slow middling ones.
    environment = {"THP_MEM_ALLOC_ENABLE": str(int(huge_pages))}
    environment |= {name: str(threads) for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS")}
    suffix = ", huge pages" * huge_pages
    for name, command in commands.items():
        log(name + suffix)
        lines = output_of(command, environment).splitlines()
        with results.open("a") as file:
            for workload, label, outcome in (line.split("\t") for line in lines):
                print(workload, label + suffix, outcome, sep="\t", file=file)
                if outcome.startswith("fails"):
                    log(f"{workload}, {label} {outcome}")


def time_lacuna(lacuna: Command, workloads: list[str], results: Path) -> None:
    log("lacuna")
    names = "|".join(re.sub(r"[\[+.]", r"\\\g<0>", name) for name in workloads)
    flags = ["--tsv", "--benchmark_min_time=0.3", f"--benchmark_filter=^({names})/"]
    with results.open("a") as file:
        file.write(output_of([*lacuna, *flags]))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], help="the starts of workloads' names")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--avx2", action="store_true", help="holds both sides to AVX2")
    parser.add_argument("--program", type=Path, default=ROOT / "build/dev/bench/lacuna_bench")
    parser.add_argument(
        "--results",
        type=Path,
        default=ROOT / "build/scoreboard",
        help="the folder for the times, the report and the chart",
    )
    parser.add_argument("--chart", type=Path, help="where else to write the chart")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    options.results.mkdir(parents=True, exist_ok=True)
    ours, peers = options.results / "lacuna.tsv", options.results / "peers.tsv"
    for path in (ours, peers):
        path.write_text("")
    lacuna: Command = [options.program.resolve(), "--device", options.device]
    lacuna += ["--threads", str(options.threads)]
    if options.avx2:
        os.environ.update(AVX2_ONLY)
        lacuna.append("--no-avx512")

    with tempfile.TemporaryDirectory() as inputs:
        output_of([*lacuna, "--save-inputs", inputs])
        commands = peer_commands(options.device, Path(inputs), peers, options.only)
        # Each side gets the better of two runs, by turns, so that a busy spell favours neither.
        for second_run in (False, True):
            time_peers(commands, options.threads, second_run and options.device == "cpu", peers)
            workloads = [name for name in fastest(peers) if name.startswith(tuple(options.only))]
            if not workloads:
                sys.exit(f"No workload's name starts with any of {options.only}.")
            time_lacuna(lacuna, workloads, ours)

    rows = report.compare(ours, peers)
    machine = machine_name(options.device, options.threads, options.avx2)
    if missing := set(workloads) - {row.workload for row in rows}:
        sys.exit(f"{options.program} did not time {sorted(missing)}.")
    markdown, chart = report.markdown(rows, machine), report.chart(rows, machine)
    print(markdown, end="")
    (options.results / "report.md").write_text(markdown)
    for path in filter(None, (options.results / "scoreboard.svg", options.chart)):
        path.write_text(chart)
    log(f"the times, the report and the chart are in {options.results}")


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
