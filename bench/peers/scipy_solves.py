"""Times the solves of `scripts/bench --research FOLDER` in SciPy, each in its fastest form.

usage: bench/peers/run pytorch bench/peers/scipy_solves.py FOLDER [NAME_PATTERN]
Prints TSV: workload, the fastest formulation, median milliseconds.
"""

import argparse
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import scipy.io
from scipy.sparse import csc_array, diags_array, kronsum, linalg
from timing import Step, median_ms

Workloads = Iterator[tuple[str, dict[str, Step]]]


def direct(name: str, a: csc_array, definite: bool) -> Workloads:
    b = np.cos(np.linspace(0, 1, a.shape[0]))
    rows, columns = a.tocoo().coords
    settings: dict[str, dict[str, object]] = {"colamd": {}}
    if definite:
        settings["symmetric"] = {
            "permc_spec": "MMD_AT_PLUS_A",
            "diag_pivot_thresh": 0,
            "options": {"SymmetricMode": True},
        }

    def solve(options: dict[str, object], with_gradient: bool) -> object:
        factors = linalg.splu(a, **options)
        x = factors.solve(b)
        return -factors.solve(b, "T")[rows] * x[columns] if with_gradient else x

    for title, with_gradient in (("spsolve", False), ("spsolve again fwd+bwd", True)):
        forms: dict[str, Step] = {
            form: partial(solve, options, with_gradient) for form, options in settings.items()
        }
        yield f"{title} {name}", forms


def all_solves(name: str, a: csc_array) -> Workloads:
    yield from direct(name, a, definite=True)
    b = np.cos(np.linspace(0, 1, a.shape[0]))
    by_rows = a.tocsr()

    def solve(method: str, jacobi: bool) -> object:
        inverse = diags_array(1 / by_rows.diagonal()) if jacobi else None
        x, status = getattr(linalg, method)(by_rows, b, rtol=1e-8, M=inverse)
        if status != 0:
            raise RuntimeError(f"{method} did not converge on {name}")
        return x

    for method in ("cg", "bicgstab"):
        plain, jacobi = partial(solve, method, False), partial(solve, method, True)
        yield f"{method} {name}", {"plain": plain, "jacobi": jacobi}


def shifted_laplacian(edges: csc_array) -> csc_array:
    adjacency = (edges + edges.T).astype(bool).astype(float)
    return csc_array(diags_array(adjacency.sum(axis=1) + 1) - adjacency)


def workloads(folder: Path) -> Workloads:
    def load(name: str) -> csc_array:
        return csc_array(scipy.io.mmread(folder / f"{name}.mtx", spmatrix=False), dtype=float)

    for name in ("olm1000", "adder_dcop_05", "bcsstk13", "bayer10"):
        yield from direct(name, load(name), definite=name == "bcsstk13")
    for name in ("bcspwr10", "luxembourg"):
        yield from all_solves(name, shifted_laplacian(load(name)))
    line = diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(200, 200))
    yield from all_solves("poisson 200x200", csc_array(kronsum(line, line, format="csc")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("pattern", nargs="?", default="")
    arguments = parser.parse_args()
    for name, forms in workloads(arguments.folder):
        if re.search(arguments.pattern, name):
            best, form = min((median_ms(step, seconds=0.05), form) for form, step in forms.items())
            print(name, form, f"{best:.4g}", sep="\t", flush=True)


if __name__ == "__main__":
    main()
