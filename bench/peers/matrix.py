"""A sparse matrix with all that a skilled user of PyTorch would cache, and the kernels on it."""

from __future__ import annotations

import ctypes
import re
import sys
import weakref
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


class Matrix:
    """As a graph, its rows are the targets."""

    def __init__(self, indices: Tensor, sizes: tuple[int, ...], values: Tensor | None = None):
        """`indices` may repeat. The values are random unless they are given."""
        if values is None:
            values = torch.randn(indices.size(1), *sizes[2:], device=indices.device)
        self.raw_indices, self.raw_values = indices, values
        self.coo = torch.sparse_coo_tensor(indices, values, sizes).coalesce()
        self.rows, self.columns = self.coo.indices()
        self.values = self.coo.values()
        self.height, self.width = sizes[:2]

    @cached_property
    def offsets(self) -> Tensor:
        return F.pad(self.rows.bincount(minlength=self.height).cumsum(0), (1, 0))

    @cached_property
    def csr32(self) -> tuple[Tensor, Tensor]:
        """Offsets and columns in 32 bits, which MKL and cuSPARSE take without a copy."""
        return self.offsets.int(), self.columns.int()

    @cached_property
    def transposed(self) -> Matrix:
        sizes = self.width, self.height, *self.values.shape[1:]
        return Matrix(self.coo.indices().flip(0), sizes, self.values)

    @cached_property
    def order(self) -> Tensor:
        """Where each entry of the transpose is stored in this matrix."""
        return self.columns.argsort(stable=True).int()

    @cached_property
    def mask(self) -> Tensor:
        return self.csr(torch.zeros_like(self.values))

    def csr(self, values: Tensor) -> Tensor:
        return torch.sparse_csr_tensor(*self.csr32, values, (self.height, self.width))

    def randn(self, *sizes: int) -> Tensor:
        return torch.randn(sizes, dtype=self.values.dtype, device=self.values.device)

    # Kernels, which autograd does not see through.

    def csr_spmm(self, values: Tensor, x: Tensor) -> Tensor:
        """Runs MKL or cuSPARSE."""
        return self.csr(values) @ x

    def bag_spmm(self, values: Tensor, x: Tensor) -> Tensor:
        """A weighted embedding bag is an SpMM, and runs FBGEMM's generated, prefetching kernel."""
        offsets, columns = self.csr32
        return F.embedding_bag(
            columns,
            x.detach(),
            offsets,
            mode="sum",
            per_sample_weights=values.detach(),
            include_last_offset=True,
        )

    def sddmm(self, x: Tensor, y: Tensor) -> Tensor:
        return torch.sparse.sampled_addmm(self.mask, x, y.t(), beta=0).values()

    def transposed_spmm(self, kernel: Kernel, values: Tensor, x: Tensor) -> Tensor:
        return kernel(self.transposed, values.index_select(0, self.order), x)

    # The same as ops on a list of edges, which autograd differentiates.

    def row_sums(self, terms: Tensor) -> Tensor:
        return terms.new_zeros(self.height, *terms.shape[1:]).index_add_(0, self.rows, terms)

    def edge_spmm(self, values: Tensor, x: Tensor) -> Tensor:
        return self.row_sums(values.unsqueeze(-1) * x.index_select(0, self.columns))

    def edge_sddmm(self, x: Tensor, y: Tensor) -> Tensor:
        return (x.index_select(0, self.rows) * y.index_select(0, self.columns)).sum(-1)

    def edge_sum(self, values: Tensor, dim: int) -> Tensor:
        ids = self.rows if dim == 1 else self.columns
        return values.new_zeros(self.coo.size(1 - dim)).scatter_add_(0, ids, values)

    def edge_softmax(self, values: Tensor, dim: int = 1, log: bool = False) -> Tensor:
        ids = self.rows if dim == 1 else self.columns
        largest = values.new_full((self.coo.size(1 - dim),), -torch.inf)
        largest.scatter_reduce_(0, ids, values.detach(), "amax")
        shifted = values - largest.gather(0, ids)
        powers = shifted.exp()
        totals = self.edge_sum(powers, dim)
        return shifted - totals.log().gather(0, ids) if log else powers / totals.gather(0, ids)


# `Matrix.csr_spmm` or `Matrix.bag_spmm`.
Kernel = Callable[[Matrix, Tensor, Tensor], Tensor]
Op = Callable[..., Tensor]


def with_derivative(forward: Op, backward: Callable[..., tuple[Tensor, ...]]) -> Op:
    """`backward` takes the result's gradient and the inputs, and gives the inputs' gradients."""

    class Function(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(ctx: Any, *inputs: Tensor) -> Tensor:
            ctx.save_for_backward(*inputs)
            return forward(*inputs)

        @staticmethod
        def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
            return backward(grad.contiguous(), *ctx.saved_tensors)

    op: Op = Function.apply
    return op


def differentiable_spmm(a: Matrix, kernel: Kernel) -> Op:
    return with_derivative(
        lambda values, x: kernel(a, values, x),
        lambda grad, values, x: (a.sddmm(grad, x), a.transposed_spmm(kernel, values, grad)),
    )


def differentiable_sddmm(a: Matrix, kernel: Kernel) -> Op:
    return with_derivative(
        a.sddmm, lambda grad, x, y: (kernel(a, grad, y), a.transposed_spmm(kernel, grad, x))
    )


@cache
def mkl() -> ctypes.CDLL:
    return ctypes.CDLL(str(Path(sys.prefix, "lib", "libmkl_rt.so")))


def mkl_version() -> str:
    text = ctypes.create_string_buffer(256)
    mkl().MKL_Get_Version_String(text, len(text))
    return str(re.findall(r"Version ([\d.]+)", text.value.decode())[0])


class MklProduct:
    """MKL's inspector-executor SpMM, optimised once for constant values and one width."""

    NO_TRANSPOSE, GENERAL, ROW_MAJOR, AGGRESSIVE, EXPECTED_CALLS = 10, 20, 101, 81, 1_000_000

    class Description(ctypes.Structure):
        _fields_ = (("type", ctypes.c_int), ("mode", ctypes.c_int), ("diagonal", ctypes.c_int))

    def __init__(self, a: Matrix, width: int) -> None:
        # The handle points into the matrix.
        self.a, self.width, self.handle = a, width, ctypes.c_void_p()
        self.layout = self.Description(self.GENERAL, 0, 0), self.ROW_MAJOR
        offsets, columns = a.csr32
        arrays = offsets, offsets[1:], columns, a.values
        self.call("s_create_csr", ctypes.byref(self.handle), 0, a.height, a.width, *arrays)
        weakref.finalize(self, mkl().mkl_sparse_destroy, self.handle)
        hint = self.NO_TRANSPOSE, *self.layout, width, self.EXPECTED_CALLS
        self.call("set_mm_hint", self.handle, *hint)
        self.call("set_memory_hint", self.handle, self.AGGRESSIVE)
        self.call("optimize", self.handle)

    @staticmethod
    def call(name: str, *arguments: object) -> None:
        plain = [ctypes.c_void_p(a.data_ptr()) if isinstance(a, Tensor) else a for a in arguments]
        if status := getattr(mkl(), f"mkl_sparse_{name}")(*plain):
            raise RuntimeError(f"mkl_sparse_{name} returned {status}")

    def __call__(self, x: Tensor) -> Tensor:
        k, one, zero = self.width, ctypes.c_float(1), ctypes.c_float(0)
        out = x.new_empty(self.a.height, k)
        self.call("s_mm", self.NO_TRANSPOSE, one, self.handle, *self.layout, x, k, k, zero, out, k)
        return out
