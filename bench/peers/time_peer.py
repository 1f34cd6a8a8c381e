"""Times each formulation of the sparse workloads in one peer, and prints a file of results."""

import argparse
import importlib
import math
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType

import numpy as np
import torch
from matrix import Matrix
from timing import Step, fastest, median_ms
from workloads import Case


def load_matrix(folder: Path, name: str, device: str = "cpu") -> Matrix:
    indices = torch.from_numpy(np.load(folder / f"{name}.npy")).to(device)
    return Matrix(indices, tuple(np.load(folder / f"{name}.sizes.npy").tolist()))


def cases(
    peer: ModuleType, folder: Path, prefixes: tuple[str, ...], device: str
) -> Iterator[tuple[str, Case]]:
    """Each case that is wanted, with the full name of its workload."""
    for path in sorted(folder.glob("*.sizes.npy")):
        name = path.name.removesuffix(".sizes.npy")
        is_wanted = any(name.startswith(p) or p.startswith(name) for p in prefixes)
        if is_wanted and (make_cases := peer.CASES.get(name.split()[0])):
            for case in make_cases(load_matrix(folder, name, device)):
                if (workload := f"{name} {case.workload}".strip()).startswith(prefixes):
                    yield workload, case


def check(case: Case) -> str:
    def result(prepare: Callable[[], Step]) -> object:
        torch.manual_seed(0)
        return prepare()()

    actual = result(case.prepare)
    if case.reference is None:
        return "runs"
    # Long rows add many terms in different orders.
    torch.testing.assert_close(actual, result(case.reference), rtol=1e-2, atol=1e-2)
    return "agrees"


def synchronized_clock() -> float:
    torch.cuda.synchronize()
    return time.perf_counter()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["pytorch", "dgl"])
    parser.add_argument("inputs", type=Path, help="the folder of lacuna_bench --save-inputs")
    parser.add_argument("--only", nargs="+", default=[""], help="the starts of workloads' names")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--beat", type=Path, help="other peers' results, to cut losers short")
    parser.add_argument("--check", action="store_true", help="checks results, and times nothing")
    options = parser.parse_args()
    warnings.filterwarnings("ignore")
    torch.manual_seed(0)
    peer = importlib.import_module(f"{options.peer}_cases")
    clock = time.perf_counter if options.device == "cpu" else synchronized_clock
    best = {name: r.ms for name, r in fastest(options.beat).items()} if options.beat else {}

    for workload, case in cases(peer, options.inputs, tuple(options.only), options.device):
        if options.check:
            outcome = check(case)
        else:
            try:
                best_ms = best.get(workload, math.inf)
                ms = median_ms(case.prepare(), best_ms=best_ms, clock=clock)
                best[workload], outcome = min(ms, best_ms), f"{ms:.4g}"
            except RuntimeError as error:
                outcome = "fails: " + " ".join(str(error).split())[:100]
        label = f"{case.library or peer.LIBRARY}: {case.formulation}"
        print(workload, label, outcome, sep="\t", flush=True)


if __name__ == "__main__":
    main()
