"""Ops on PyTorch's own sparse tensors, whose gradients lie on the same entries.

They take COO tensors with any dims, and CSR and CSC matrices. An uncoalesced tensor is coalesced
at each call, so do that once beforehand.
"""

import operator
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from . import _autograd, _core
from ._indices import Indices, indices_of
from ._tensors import check_tensor, promoted
from ._tracing import check_not_traced, eager

__all__ = ["bicgstab", "cg", "log_softmax", "mm", "softmax", "spsolve", "sum", "to_dense"]


def mm(
    input: Tensor, other: Tensor, reduce: Literal["sum", "mean", "amax", "amin"] = "sum"
) -> Tensor:
    """The product of two matrices. It is dense if one of them is, and otherwise coalesced COO.

    With a sparse `input` and a dense `other`, `reduce` may take the place of the sum.
    """
    values, *indices = _call("mm", {"input": input, "other": other}, reduce)
    return _result(values, indices, [input.size(0), other.size(-1)])


def sum(input: Tensor, dim: int | Sequence[int] | None = None, keepdim: bool = False) -> Tensor:
    """The sum over `dim`, by default all. It is coalesced COO if a sparse dim remains."""
    dims = [] if dim is None else list(dim) if isinstance(dim, Sequence) else [dim]
    listed = torch.tensor([operator.index(d) for d in dims], dtype=torch.int64, device="cpu")
    values, *indices = _call("sum", {"input": input, "dim": listed}, keepdim=keepdim)
    summed = {d % input.dim() for d in dims or range(input.dim())}
    sizes = [1 if d in summed else size for d, size in enumerate(input.shape)]
    return _result(values, indices, [s for d, s in enumerate(sizes) if keepdim or d not in summed])


def softmax(input: Tensor, dim: int) -> Tensor:
    """The softmax over the stored entries along `dim`, with the layout and entries of `input`."""
    return _with_same_entries("softmax", input, dim)


def log_softmax(input: Tensor, dim: int) -> Tensor:
    """The logarithm of `softmax` at the stored entries."""
    return _with_same_entries("log_softmax", input, dim)


def to_dense(input: Tensor) -> Tensor:
    """A dense copy."""
    return _call("to_dense", {"input": input})[0]


def spsolve(a: Tensor, b: Tensor) -> Tensor:
    """The x for which `mm(a, x)` is the dense `b`, [n] or [n, k], by Cholesky's or LU factors."""
    return _call("spsolve", {"a": a, "b": b})[0]


def cg(
    a: Tensor,
    b: Tensor,
    *,
    rtol: float = 1e-8,
    atol: float = 0.0,
    max_iter: int | None = None,
    jacobi: bool = True,
) -> Tensor:
    """As `spsolve`, by conjugate gradients, for a symmetric positive definite `a`.

    It raises unless |b - a x| <= max(rtol * |b|, atol) within `max_iter` iterations, by default
    10 n. `jacobi` preconditions by the diagonal.
    """
    return _call("cg", {"a": a, "b": b}, rtol=rtol, atol=atol, max_iter=max_iter, jacobi=jacobi)[0]


def bicgstab(
    a: Tensor,
    b: Tensor,
    *,
    rtol: float = 1e-8,
    atol: float = 0.0,
    max_iter: int | None = None,
    jacobi: bool = True,
) -> Tensor:
    """As `cg`, by stabilised biconjugate gradients, for a general `a`."""
    operands = {"a": a, "b": b}
    return _call("bicgstab", operands, rtol=rtol, atol=atol, max_iter=max_iter, jacobi=jacobi)[0]


def _readable(op: str, name: str, tensor: Tensor) -> Tensor:
    check_tensor(op, name, tensor)
    if tensor.layout == torch.sparse_coo:
        return tensor.coalesce()
    is_matrix = tensor.layout in (torch.sparse_csr, torch.sparse_csc) and (
        tensor.dim() == 2 + tensor.dense_dim()
    )
    if tensor.layout != torch.strided and not is_matrix:
        raise TypeError(
            f"{op}: {name} is {tensor.layout} with sizes {list(tensor.shape)}, but blocks and "
            "batches of a compressed layout are not supported. Use to_sparse_coo()."
        )
    return tensor


@eager
def _call(
    function: str,
    operands: Mapping[str, Tensor | Indices],
    mode: str = "",
    **options: float | None,
) -> tuple[Tensor, ...]:
    """A sparse operand goes to the extension as its values, and a structure of the same name."""
    check_not_traced()
    op = "sparse." + function
    tensors, structures = {}, {}
    for name, operand in operands.items():
        if isinstance(operand, Indices):
            structures[name] = operand.structure(op)
            continue
        tensors[name] = tensor = _readable(op, name, operand)
        if tensor.layout != torch.strided:
            structures[name] = indices_of(tensor).structure(op)
            tensors[name] = tensor.values()
    numbers = {name: float(value) for name, value in options.items() if value is not None}
    call = _core.Call(op, str(mode), numbers, structures, list(tensors))
    return _autograd.apply(call, list(promoted(tensors).values()))


def _with_same_entries(function: str, input: Tensor, dim: int) -> Tensor:
    input = _readable("sparse." + function, "input", input)
    (values,) = _call(function, {"input": input}, dim=dim)
    return _assemble(values, indices_of(input), input.shape)


def _result(values: Tensor, indices: list[Tensor], shape: list[int]) -> Tensor:
    if not indices:
        return values
    return _assemble(values, Indices("coo", indices, shape[: len(indices[0])]), shape)


class _Assemble(torch.autograd.Function):
    """A sparse tensor from its parts. The backward of PyTorch's constructors makes it dense."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, indices: Indices, shape: Sequence[int]) -> Tensor:
        ctx.indices = indices
        if indices.form == "coo":
            return torch.sparse_coo_tensor(
                indices.tensors[0], values, tuple(shape), is_coalesced=True, check_invariants=False
            )
        compressed, plain = indices.tensors
        layout = torch.sparse_csr if indices.form == "csr" else torch.sparse_csc
        return torch.sparse_compressed_tensor(
            compressed, plain, values, tuple(shape), layout=layout, check_invariants=False
        )

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None, None]:
        return _call("gradient_values", {"grad": grads[0], "result": ctx.indices})[0], None, None


def _assemble(values: Tensor, indices: Indices, shape: Sequence[int]) -> Tensor:
    result: Tensor = _Assemble.apply(values, indices, shape)  # type: ignore[no-untyped-call]
    return result
