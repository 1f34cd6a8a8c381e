"""Times the dense ops of lacuna and libtorch by turns, and lists the ratios, worst first.

A ratio is libtorch's time over lacuna's, each the best of its rounds.
"""

import argparse
import itertools
import os
import subprocess
from pathlib import Path
from statistics import geometric_mean

HERE = Path(__file__).resolve().parent
LIBTORCH = [str(HERE.parent / "peers" / "run"), "libtorch", str(HERE / "main.cpp")]
AVX2_VARIABLES = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "FBGEMM_ENABLE_INSTRUCTIONS": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}

Times = dict[str, float]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the path of lacuna_bench_ops")
    parser.add_argument("--only", default="", metavar="REGEX", help="selects workloads by name")
    parser.add_argument("--dtypes", nargs="+", default=["float32", "bfloat16"])
    parser.add_argument("--sizes", nargs="+", default=["32", "50", "1000", "1024"], metavar="N")
    parser.add_argument("--avx2", action="store_true", help="holds both sides to AVX2")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--under",
        type=float,
        default=1.0,
        metavar="RATIO",
        help="only workloads under this ratio are listed, and timed in later rounds",
    )
    return parser.parse_args()


def run(command: list[str], avx2: bool, best: Times) -> None:
    """Lowers the times in `best` to those that `command` prints."""
    variables = os.environ | (AVX2_VARIABLES if avx2 else {})
    flags = ["--no-avx512"] if avx2 else []
    for line in subprocess.check_output(command + flags, env=variables, text=True).splitlines():
        name, _, ms = line.split("\t")
        best[name] = min(float(ms), best.get(name, float("inf")))


def compare(args: argparse.Namespace, dtype: str, size: str) -> dict[str, tuple[float, float]]:
    """The milliseconds of lacuna and of libtorch for each workload that both can run."""
    ours: Times = {}
    theirs: Times = {}
    only = args.only
    for _ in range(args.rounds):
        for command, best in ([args.program], ours), (LIBTORCH, theirs):
            run([*command, "--dtype", dtype, "--size", size, only], args.avx2, best)
        both = {name: (ms, theirs[name]) for name, ms in ours.items() if name in theirs}
        behind = [name for name, (a, b) in both.items() if b / a < args.under]
        if not behind:
            break
        only = "^({})$".format("|".join(behind).replace("+", r"\+"))
    return {f"{dtype} {size} {name}": times for name, times in both.items()}


def main() -> None:
    args = parse_arguments()
    rows = sorted(
        (theirs / ours, ours, theirs, name)
        for dtype, size in itertools.product(args.dtypes, args.sizes)
        for name, (ours, theirs) in compare(args, dtype, size).items()
    )
    if not rows:
        raise SystemExit(f"No workload's name matches {args.only!r}.")
    print("ratio  lacuna, µs  libtorch, µs  workload")
    for ratio, ours, theirs, name in rows:
        if ratio < args.under:
            print(f"{ratio:5.2f}  {ours * 1e3:10.2f}  {theirs * 1e3:12.2f}  {name}")
    ratios = [row[0] for row in rows]
    print(
        f"{len(rows)} workloads, {sum(ratio < 0.9 for ratio in ratios)} under 0.9, "
        f"geometric mean {geometric_mean(ratios):.2f}"
    )


if __name__ == "__main__":
    main()
