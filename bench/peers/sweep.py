"""Times the workloads of `scripts/bench --sweep FOLDER` in PyTorch, each in its fastest form.

usage: bench/peers/run pytorch bench/peers/sweep.py FOLDER [NAME_PATTERN]
Prints TSV: workload, the fastest formulation, median milliseconds.
"""

import argparse
import math
import re
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import scipy.io
import torch
from matrix import Matrix
from timing import Step, median_ms
from torch import Tensor
from torch_geometric.utils import scatter
from torch_geometric.utils import softmax as edge_softmax
from workloads import with_backward

Forms = dict[str, Step]
Workloads = Iterator[tuple[str, Forms]]


def time_if_supported(step: Step) -> float:
    try:
        return median_ms(step, seconds=0.03)
    except RuntimeError:
        return math.inf


def products(name: str, a: Matrix, row: tuple[int, ...] = (64,), step: int = 1) -> Workloads:
    """Gradients are also written out by hand, on a cached transpose and without autograd."""
    v = a.coo.values()
    x, y = (
        torch.randn(size, *row[:-1], row[-1] * step, dtype=v.dtype)[..., ::step]
        for size in a.coo.shape[:2]
    )
    spmm: Forms = {}
    spmm_back: Forms = {}
    sddmm: Forms = {}
    sddmm_back: Forms = {}
    # A list of edges holds a row for each, and never wins on wide ones where MKL can be used.
    if len(row) > 1 or row[0] < 16 or v.dtype == torch.bfloat16:
        spmm["edges"] = lambda: a.edge_spmm(v, y)
        spmm_back["edges"] = with_backward(a.edge_spmm, v, y)
        sddmm["edges"] = lambda: a.edge_sddmm(x, y)
        sddmm_back["edges"] = with_backward(a.edge_sddmm, x, y)
    if len(row) == 1:
        csr = a.csr(v)
        grad = x.contiguous()
        spmm["csr"] = lambda: csr @ y
        spmm["reduce"] = lambda: torch.sparse.mm(csr, y, "sum")
        spmm_back["by hand"] = lambda: (
            csr @ y,
            a.sddmm(grad, y),
            a.transposed_spmm(Matrix.csr_spmm, v, grad),
        )
        spmm_back["reduce"] = with_backward(lambda m, d: torch.sparse.mm(m, d, "sum"), csr, y)
        sddmm["csr"] = lambda: a.sddmm(x, y)
        sddmm_back["by hand"] = lambda: (
            a.sddmm(x, y),
            csr @ y,
            a.transposed_spmm(Matrix.csr_spmm, v, x),
        )
        bag, back = partial(a.bag_spmm, v, y), partial(a.transposed_spmm, Matrix.bag_spmm, v)
        spmm["fbgemm"] = bag
        spmm_back["fbgemm"] = lambda: (bag(), a.sddmm(grad, y), back(grad))
        sddmm_back["fbgemm"] = lambda: (a.sddmm(x, y), bag(), back(x))
    if row == (1,):
        spmm["mv"] = lambda: csr @ y[:, 0]
    if name.startswith("bsr="):
        bsr = a.coo.to_sparse_bsr((int(name[4:]),) * 2)
        spmm["bsr"] = lambda: bsr @ y
    yield f"{name} spmm fwd", spmm
    yield f"{name} spmm fwd+bwd", spmm_back
    yield f"{name} sddmm fwd", sddmm
    yield f"{name} sddmm fwd+bwd", sddmm_back


def primitives(name: str, a: Matrix) -> Workloads:
    yield from products(name, a)
    v = a.coo.values()
    ops: dict[str, dict[str, tuple[Callable[[Tensor], Tensor], Tensor]]] = {
        "softmax": {
            "coo": (lambda m: torch.sparse.softmax(m, 1), a.coo),
            "edges": (lambda w: edge_softmax(w, a.rows, num_nodes=a.coo.size(0)), v),
            "segments": (lambda w: edge_softmax(w, ptr=a.offsets), v),
        },
        "sum": {
            "edges": (a.row_sums, v),
            "segments": (lambda w: torch.segment_reduce(w, "sum", offsets=a.offsets), v),
        },
    }
    for op, forms in ops.items():
        yield f"{name} {op} fwd", {form: partial(f, x) for form, (f, x) in forms.items()}
        yield f"{name} {op} fwd+bwd", {form: with_backward(*call) for form, call in forms.items()}


def power_law(nodes: int, draws: int) -> Tensor:
    return torch.randperm(nodes)[(torch.rand(2, draws, dtype=torch.float64) ** 2 * nodes).long()]


def matrix_at(ends: Tensor, sizes: tuple[int, ...], dtype: torch.dtype = torch.float32) -> Matrix:
    return Matrix(ends, sizes, torch.randn(ends.size(1), *sizes[2:], dtype=dtype))


def shapes() -> Workloads:
    ends, sizes = power_law(50_000, 500_000), (50_000, 50_000)
    graph = matrix_at(ends, sizes)
    for width in (1, 3, 7, 40, 100, 300, 1024):
        yield from products(f"width={width}", graph, (width,))
    yield from products("heads=8x8", matrix_at(ends, (*sizes, 8)), (8, 8))
    yield from products("strided", graph, step=2)
    yield from primitives("float64", matrix_at(ends, sizes, torch.float64))
    yield from primitives("bfloat16", matrix_at(ends, sizes, torch.bfloat16))
    ends = power_law(250_000, 500_000)
    ends[0, :250_000], ends[1, :250_000] = 7, torch.arange(250_000)
    yield from primitives("heavy-row", matrix_at(ends, (250_000, 250_000)))
    yield from primitives("empty-rows", matrix_at(power_law(500_000, 50_000), (500_000, 500_000)))
    for side in (4, 16):
        kept = torch.rand(4096 // side, 4096 // side) < 0.05
        ends = kept.repeat_interleave(side, 0).repeat_interleave(side, 1).nonzero().t()
        yield from products(f"bsr={side}", matrix_at(ends, (4096, 4096)))


def first_use(ends: Tensor, nodes: int) -> Forms:
    values, x = torch.randn(ends.size(1)), torch.randn(nodes, 16)

    def made() -> Tensor:
        return torch.sparse_coo_tensor(ends, values, (nodes, nodes))

    def by_edges(y: Tensor) -> Tensor:
        messages = values.unsqueeze(1) * y.index_select(0, ends[1])
        return torch.zeros_like(y).index_add_(0, ends[0], messages)

    return {
        "coo": with_backward(lambda y: torch.sparse.mm(made(), y), x),
        "csr": with_backward(lambda y: made().to_sparse_csr() @ y, x),
        "edges": with_backward(by_edges, x),
    }


def other_ops(nodes: int, draws: int) -> dict[str, list[Step]]:
    """Indices are checked and results coalesced, as lacuna's are."""
    a, b = (matrix_at(power_law(nodes, draws), (nodes, nodes)).coo for _ in range(2))
    csr, other = a.to_sparse_csr(), b.to_sparse_csr()
    vector, x = torch.randn(nodes), torch.randn(nodes, 16)
    picks, ids = torch.randint(nodes, (nodes // 10,)), torch.randint(nodes, (draws,))
    messages = torch.randn(draws, 16)
    ends = a.indices()
    below = torch.cat([ends[:, ends[0] > ends[1]], torch.arange(nodes).expand(2, -1)], 1)
    weights = torch.where(below[0] == below[1], 1.0, 0.01)
    lower = torch.sparse_coo_tensor(below, weights, a.shape).to_sparse_csr()

    def fresh() -> Tensor:
        return torch.sparse_coo_tensor(
            ends, a.values(), a.shape, is_coalesced=True, check_invariants=True
        )

    return {
        "add": [lambda: (a + b).coalesce(), lambda: csr + other],
        "add on one pattern": [lambda: a + a, lambda: csr + csr],
        "mul": [lambda: a * b, lambda: csr * other],
        "mul by a row": [lambda: a * vector],
        "mul by a number": [lambda: a * 2, lambda: csr * 2],
        "tanh": [a.tanh, csr.tanh],
        "sparse_mask": [lambda: a.sparse_mask(b)],
        "transpose": [lambda: fresh().t().coalesce()],
        "to_sparse_csr": [lambda: fresh().to_sparse_csr()],
        "to_sparse_csc": [lambda: fresh().to_sparse_csc()],
        "to_sparse_bsr": [lambda: fresh().to_sparse_bsr((2, 2))],
        "index_select rows": [lambda: a.index_select(0, picks).coalesce()],
        "index_select columns": [lambda: a.index_select(1, picks).coalesce()],
        "narrow": [lambda: a.narrow_copy(0, 100, 1000)],
        "select": [lambda: a.select(0, 100)],
        "cat": [lambda: torch.cat([a, b]).coalesce()],
        "norm": [lambda: a.values().norm()],
        "mm mean": [lambda: torch.sparse.mm(csr, x, "mean")],
        "mm amax": [lambda: torch.sparse.mm(csr, x, "amax")],
        "dense by sparse": [lambda: x.t() @ csr],
        "addmm": [lambda: torch.addmm(x, csr, x)],
        "spgemm": [lambda: torch.sparse.mm(fresh(), b), lambda: fresh().to_sparse_csr() @ other],
        "triangular_solve": [lambda: torch.triangular_solve(x, lower, upper=False)],
        "segment_sum": [lambda: scatter(messages, ids, dim_size=nodes)],
        "segment_max": [lambda: scatter(messages, ids, dim_size=nodes, reduce="max")],
        "segment_softmax": [lambda: edge_softmax(messages, ids, num_nodes=nodes)],
    }


def workloads(folder: Path) -> Workloads:
    for path in sorted(folder.iterdir()):
        stored = scipy.io.mmread(path).tocoo()
        ends = torch.stack([torch.from_numpy(stored.row), torch.from_numpy(stored.col)]).long()
        yield from primitives(path.stem, matrix_at(ends, stored.shape))
    yield from shapes()
    for size, nodes, draws in (("small", 5_000, 20_000), ("large", 50_000, 500_000)):
        ends = power_law(nodes, draws)
        yield f"new-pattern {size} shuffled", first_use(ends, nodes)
        yield f"new-pattern {size} sorted", first_use(ends.unique(dim=1).contiguous(), nodes)
        for op, steps in other_ops(nodes, draws).items():
            yield f"op {size} {op}", {f"form {i}": step for i, step in enumerate(steps)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("pattern", nargs="?", default="")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore")
    torch.manual_seed(0)
    for name, forms in workloads(arguments.folder):
        if re.search(arguments.pattern, name):
            best, form = min((time_if_supported(step), form) for form, step in forms.items())
            print(name, form, f"{best:.4g}", sep="\t", flush=True)


if __name__ == "__main__":
    main()
