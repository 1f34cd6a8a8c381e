"""Times lacuna's readers and writers beside SciPy's and NumPy's, in turns, on cached files.

usage: speed.py BRIDGE_LIBRARY FOLDER [NAME_PATTERN]
Prints TSV: workload, lacuna's median milliseconds, the peer, its milliseconds, their ratio.
The inputs are made in FOLDER, which needs 4 GB, and are kept for the next run.
"""

import argparse
import os
import re
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
from bridge import Lacuna
from scipy import sparse

Step = Callable[[], object]
Write = Callable[[Path], object]
LARGE, MEDIUM, SMALL = 20_000_000, 2_000_000, 1_000
ROUNDS = 5

mmread = partial(scipy.io.mmread, spmatrix=False)


@dataclass
class Race:
    ours: Step
    peer: str
    theirs: Step


def random_csr(entries: int) -> Any:
    """Has 20 entries a row, whose values take all 17 digits."""
    size = entries // 20
    return sparse.random_array((size, size), density=20 / size, format="csr", rng=0)


def write_mtx(entries: int, order: str, path: Path) -> None:
    matrix = random_csr(entries).asformat("csc" if order == "by columns" else "csr").tocoo()
    if order == "shuffled":
        at = np.random.default_rng(0).permutation(matrix.nnz)
        matrix = sparse.coo_array((matrix.data[at], (matrix.row[at], matrix.col[at])), matrix.shape)
    scipy.io.mmwrite(path, matrix, symmetry="general")


def write_edges(edges: int, line: str, path: Path) -> None:
    """Ids are random, and a third of those that could occur do."""
    random = np.random.default_rng(0)
    ids = 3 * random.integers(edges // 20, size=(2, edges))
    rows = map(line.format, *ids.tolist(), random.random(edges).tolist())
    with path.open("w") as file:
        file.writelines(rows)


def synced(write: Write, path: Path) -> None:
    """lacuna returns once the file is on the disk, so the peer must too."""
    write(path)
    with path.open("rb") as file:
        os.fsync(file.fileno())


class Races:
    def __init__(self, lacuna: Lacuna, folder: Path) -> None:
        self.lacuna = lacuna
        self.folder = folder

    def file(self, name: str, write: Write) -> Path:
        path = self.folder / name
        if not path.exists():
            write(path)
        return path

    def mtx(self, entries: int, order: str = "by rows") -> Path:
        return self.file(f"{entries} {order}.mtx", partial(write_mtx, entries, order))

    def read_mtx(self, entries: int, order: str) -> Race:
        path = self.mtx(entries, order)
        return Race(partial(self.lacuna.load, path), "mmread", partial(mmread, path))

    def sort_mtx(self, entries: int, order: str) -> Race:
        """lacuna sorts the entries as it loads them, which SciPy leaves for later."""
        path = self.mtx(entries, order)
        return Race(partial(self.lacuna.load, path), "mmread, tocsr", lambda: mmread(path).tocsr())

    def read_gzip(self, entries: int) -> Race:
        path = self.file(f"{entries}.mtx.gz", self.lacuna.load(self.mtx(entries)).save)
        return Race(partial(self.lacuna.load, path), "mmread", partial(mmread, path))

    def write_mtx(self, entries: int) -> Race:
        source, path = self.mtx(entries), self.folder / "written.mtx"
        write = partial(scipy.io.mmwrite, a=mmread(source), symmetry="general")
        ours = partial(self.lacuna.load(source).save, path)
        return Race(ours, "mmwrite", partial(synced, write, path))

    def read_edges(self, edges: int, weighted: bool) -> Race:
        name, line = ("csv", "{},{},{:.4f}\n") if weighted else ("txt", "{}\t{}\n")
        path = self.file(f"{edges}.{name}", partial(write_edges, edges, line))
        settings = {"dtype": "i8,i8,f8", "delimiter": ","} if weighted else {"dtype": "i8"}
        ours = partial(self.lacuna.call, "load_edge_index", path)
        return Race(ours, "loadtxt", partial(np.loadtxt, path, **settings))

    def npz(self, entries: int, compress: bool) -> Path:
        name = f"{entries} {'deflated' if compress else 'stored'}.npz"
        return self.file(name, lambda path: sparse.save_npz(path, random_csr(entries), compress))

    def read_npz(self, entries: int, compress: bool) -> Race:
        path = self.npz(entries, compress)
        return Race(partial(self.lacuna.load, path), "load_npz", partial(sparse.load_npz, path))

    def write_npz(self, entries: int, compress: bool) -> Race:
        source, path = self.npz(entries, compress), self.folder / "written.npz"
        write = partial(sparse.save_npz, matrix=sparse.load_npz(source), compressed=compress)
        ours = partial(self.lacuna.load(source).save, path, compress)
        return Race(ours, "save_npz", partial(synced, write, path))

    def read_npy(self, elements: int) -> Race:
        path = self.file(f"{elements}.npy", partial(np.save, arr=np.arange(float(elements))))
        return Race(partial(self.lacuna.load, path), "load", partial(np.load, path))

    def __iter__(self) -> Iterator[tuple[str, Callable[[], Race]]]:
        for order in ("by columns", "shuffled"):
            yield f"read mtx {order} {LARGE}", partial(self.read_mtx, LARGE, order)
            yield f"sort mtx {order} {LARGE}", partial(self.sort_mtx, LARGE, order)
        for count in (LARGE, SMALL):
            yield f"read mtx by rows {count}", partial(self.read_mtx, count, "by rows")
            yield f"write mtx {count}", partial(self.write_mtx, count)
            yield f"read edges {count}", partial(self.read_edges, count, False)
            yield f"read weighted edges {count}", partial(self.read_edges, count, True)
            yield f"read npy {count}", partial(self.read_npy, count)
            yield f"read npz {count}", partial(self.read_npz, count, False)
            yield f"write npz {count}", partial(self.write_npz, count, False)
        yield f"read mtx.gz {MEDIUM}", partial(self.read_gzip, MEDIUM)
        yield f"read deflated npz {MEDIUM}", partial(self.read_npz, MEDIUM, True)
        yield f"write deflated npz {MEDIUM}", partial(self.write_npz, MEDIUM, True)


def milliseconds(step: Step) -> float:
    start = time.perf_counter()
    result = step()
    elapsed = time.perf_counter() - start
    del result
    return elapsed * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("pattern", nargs="?", default="")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    lacuna = Lacuna(arguments.library)
    for name, prepare in Races(lacuna, arguments.folder):
        if not re.search(arguments.pattern, name):
            continue
        race = prepare()
        times: list[tuple[float, float]] = []
        while len(times) < ROUNDS or sum(map(sum, times)) < 100:
            lacuna.library.empty_cache()
            times.append((milliseconds(race.ours), milliseconds(race.theirs)))
        ours, theirs = map(statistics.median, zip(*times))
        print(f"{name}\t{ours:.3f}\t{race.peer}\t{theirs:.3f}\t{theirs / ours:.2f}", flush=True)


if __name__ == "__main__":
    main()
