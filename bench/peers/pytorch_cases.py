"""The formulations in PyTorch, PyTorch Geometric, FBGEMM and MKL, the likely winners first."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import torch
import workloads
from matrix import (
    Kernel,
    Matrix,
    MklProduct,
    Op,
    differentiable_sddmm,
    differentiable_spmm,
    mkl_version,
)
from timing import Step
from torch import Tensor
from torch_geometric import __version__ as pyg_version
from torch_geometric.nn import GATConv, GCNConv
from torch_geometric.utils import softmax as pyg_softmax
from workloads import CLASSES, FEATURES, HEAD_WIDTH, HEADS, WIDTHS, Case, with_backward

LIBRARY = f"PyTorch {torch.__version__}"
PYG = f"PyTorch Geometric {pyg_version}"


def kernels(a: Matrix) -> dict[str, Kernel]:
    """These get their derivatives by hand, on a cached transpose."""
    if a.values.is_cuda:
        return {"cuSPARSE through CSR": Matrix.csr_spmm}
    return {"FBGEMM through embedding_bag": Matrix.bag_spmm, "MKL through CSR": Matrix.csr_spmm}


def on_coo(workload: str, a: Matrix, op: Op) -> Case:
    bind = with_backward if workload.endswith("bwd") else partial
    return Case(workload, "COO", partial(bind, op, a.coo))


def hybrid_sums(a: Matrix) -> Iterator[Case]:
    for dims in (None, [0, 1], [2, 3], [0, 2, 3]):
        for passes in ("fwd", "fwd+bwd"):
            yield on_coo(f"dims={dims or 'all'} {passes}", a, partial(torch.sparse.sum, dim=dims))


def row_ops(a: Matrix) -> Iterator[Case]:
    def coalesce() -> Tensor:
        return torch.sparse_coo_tensor(a.raw_indices, a.raw_values, a.coo.shape).coalesce()

    def on_values(workload: str, formulation: str, op: Op) -> Case:
        return Case(workload, formulation, partial(with_backward, op, a.values))

    yield Case("coalesce", "COO", lambda: coalesce)
    for dim, ids in ((1, a.rows), (0, a.columns)):
        yield workloads.softmax(a, dim, "scatter", partial(a.edge_softmax, dim=dim))
        by_ids = partial(pyg_softmax, index=ids, num_nodes=a.height)
        yield replace(workloads.softmax(a, dim, "scatter", by_ids), library=PYG)
        yield on_coo(f"softmax dim={dim} fwd+bwd", a, partial(torch.sparse.softmax, dim=dim))
        yield on_values(f"sum dim={dim} fwd+bwd", "scatter", partial(a.edge_sum, dim=dim))
        yield on_coo(f"sum dim={dim} fwd+bwd", a, partial(torch.sparse.sum, dim=dim))
    by_offsets = partial(pyg_softmax, ptr=a.offsets)
    yield replace(workloads.softmax(a, 1, "segments", by_offsets), library=PYG)
    row_sums = partial(torch.segment_reduce, reduce="sum", offsets=a.offsets, unsafe=True)
    yield on_values("sum dim=1 fwd+bwd", "segments", row_sums)
    yield workloads.softmax(a, 1, "scatter", partial(a.edge_softmax, log=True), log=True)
    yield on_coo("log_softmax dim=1 fwd+bwd", a, partial(torch.sparse.log_softmax, dim=1))


def fixed_products(a: Matrix) -> Iterator[tuple[str, workloads.FixedProduct, str]]:
    """Each way to multiply by constant values, with its name and its library."""
    if not a.values.is_cuda:
        yield "FBGEMM through embedding_bag", lambda m, _: partial(m.bag_spmm, m.values), LIBRARY
        if torch.backends.mkl.is_available():
            yield "SpMM with hints", MklProduct, f"MKL {mkl_version()}"
    yield "CSR with 32-bit indices", lambda m, _: m.csr(m.values).matmul, LIBRARY
    yield "CSR", lambda m, _: m.coo.to_sparse_csr().matmul, LIBRARY


def by_autograd(workload: str, a: Matrix, k: int) -> Iterator[Case]:
    """The product and both its gradients, as PyTorch derives them."""

    def case(formulation: str, op: Op, layout: Callable[[Tensor], Tensor]) -> Case:
        return Case(
            workload, formulation, lambda: with_backward(op, layout(a.coo), a.randn(a.width, k))
        )

    if not a.values.is_cuda:
        yield case("CSR with reduce", partial(torch.sparse.mm, reduce="sum"), Tensor.to_sparse_csr)
    yield case("CSR", torch.sparse.mm, Tensor.to_sparse_csr)
    # Both hold a dense gradient, for which a graph's matrix is too large.
    if a.height * a.width < 1 << 24:
        yield case("COO", torch.sparse.mm, Tensor.coalesce)
        yield case("dense", torch.mm, Tensor.to_dense)


def products(a: Matrix) -> Iterator[Case]:
    def sddmm_with_64_bits(x: Tensor, y: Tensor) -> Tensor:
        return torch.sparse.sampled_addmm(csr, x, y.t(), beta=0).values()

    csr = a.coo.to_sparse_csr()
    for k in WIDTHS:
        for name, product, library in fixed_products(a):
            yield replace(workloads.spmm(a, k, name, product), library=library)
        yield workloads.spmm(a, k, "COO", lambda m, _: partial(torch.sparse.mm, m.coo))
        yield workloads.sddmm(a, k, "sampled_addmm with 32-bit indices", a.sddmm)
        yield workloads.sddmm(a, k, "sampled_addmm", sddmm_with_64_bits)
        for name, kernel in kernels(a).items():
            yield workloads.spmm_with_backward(a, k, name, differentiable_spmm(a, kernel))
        yield from by_autograd(f"spmm k={k} fwd+bwd", a, k)
        yield workloads.spmm_with_backward(a, k, "scatter", a.edge_spmm)
    for name, kernel in kernels(a).items():
        ops = differentiable_sddmm(a, kernel), a.edge_softmax, differentiable_spmm(a, kernel)
        yield workloads.attention(a, name, *ops)
    yield workloads.attention(a, "scatter", a.edge_sddmm, a.edge_softmax, a.edge_spmm)


def pyg_gcn(a: Matrix, as_csr: bool) -> Step:
    layers = [GCNConv(FEATURES, width, normalize=False) for width in (FEATURES, CLASSES)]
    graph = (a.coo.to_sparse_csr(),) if as_csr else (a.coo.indices().flip(0), a.values)
    return workloads.network_step(a, layers, lambda layer, h: layer(h, *graph))


def pyg_gat(a: Matrix) -> Step:
    layers = [
        GATConv(FEATURES, HEAD_WIDTH, HEADS, add_self_loops=False),
        GATConv(HEADS * HEAD_WIDTH, CLASSES, add_self_loops=False),
    ]
    edges = a.coo.indices().flip(0)
    return workloads.network_step(a, layers, lambda layer, h: layer(h, edges))


def graph_cases(a: Matrix) -> Iterator[Case]:
    yield from row_ops(a)
    yield from products(a)
    for name, product, library in fixed_products(a):
        yield replace(workloads.gcn_by_hand(a, name, product), library=library)
    yield Case("gcn step", "GCNConv on CSR", partial(pyg_gcn, a, True), library=PYG)
    yield Case("gcn step", "GCNConv", partial(pyg_gcn, a, False), library=PYG)
    yield Case("gat step", "GATConv", partial(pyg_gat, a), library=PYG)


def pruned_layer(a: Matrix) -> Iterator[Case]:
    batch = 4096 if a.values.is_cuda else 256
    for name, kernel in kernels(a).items():
        case = workloads.spmm_with_backward(a, batch, name, differentiable_spmm(a, kernel))
        yield replace(case, workload="fwd+bwd")
    yield from by_autograd("fwd+bwd", a, batch)


def to_dense(a: Matrix) -> Iterator[Case]:
    places = a.rows * a.width + a.columns

    def scatter(values: Tensor) -> Tensor:
        return values.new_zeros(a.height * a.width).scatter_(0, places, values).view(a.coo.shape)

    yield Case("fwd+bwd", "scatter", partial(with_backward, scatter, a.values))
    yield on_coo("fwd+bwd", a, Tensor.to_dense)


def to_sparse(a: Matrix) -> Iterator[Case]:
    yield Case("", "COO", lambda: a.coo.to_dense().to_sparse)


def planned_square(a: Matrix) -> Op:
    """The values of `a @ a`, with the pairs of entries that meet found once, as lacuna does."""
    counts = a.offsets.diff()[a.columns]
    left = torch.repeat_interleave(counts)
    shifts = a.offsets[a.columns] - (counts.cumsum(0) - counts)
    right = torch.arange(len(left), device=left.device) + shifts[left]
    keys, targets = (a.rows[left] * a.width + a.columns[right]).unique(return_inverse=True)

    def square(values: Tensor) -> Tensor:
        terms = values.gather(0, left) * values.gather(0, right)
        return values.new_zeros(len(keys)).scatter_add_(0, targets, terms)

    return square


def spgemm(a: Matrix) -> Iterator[Case]:
    def square(m: Tensor) -> Tensor:
        return torch.sparse.mm(m, m)

    def reference(values: Tensor) -> Tensor:
        coo = torch.sparse_coo_tensor(a.coo.indices(), values, a.coo.shape)
        return square(coo).coalesce().values()

    planned = planned_square(a)
    for passes in ("fwd", "fwd+bwd"):
        yield workloads.checked(passes, "cached pairs", planned, reference, lambda: [a.values])
    # PyTorch has no backward for CSR, and that for COO makes dense matrices, which takes seconds.
    for name in ("fwd", "fwd, new pattern"):
        yield Case(name, "CSR", lambda: partial(square, a.csr(a.values)))
        yield on_coo(name, a, square)


# By the start of an input's name.
CASES: dict[str, Callable[[Matrix], Iterator[Case]]] = {
    "sum": hybrid_sums,
    "small": graph_cases,
    "large": graph_cases,
    "pruned": pruned_layer,
    "to_dense": to_dense,
    "to_sparse": to_sparse,
    "spgemm": spgemm,
}
