"""Calls of the extension under PyTorch's autograd, with derivatives of every order."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from . import _core
from ._tensors import are_tracked, run
from ._tracing import check_not_traced, eager

# `forward` takes this many arguments before the inputs.
_LEADING = 3


class _Differentiable(torch.autograd.Function):
    """Each derivative is another call, which goes through this same function."""

    @staticmethod
    def forward(*arguments: Any) -> tuple[Any, ...]:
        call, tracked, token = arguments[:_LEADING]
        return tuple(run(call, arguments[_LEADING:], tracked, token))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
        ctx.call = inputs[0]
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(output[-1], *inputs[_LEADING:])
        ctx.save_for_forward(*inputs[_LEADING:])

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Any, ...]:
        token, *inputs = ctx.saved_tensors
        derivative = ctx.call.vjp(ctx.needs_input_grad[_LEADING:])
        return (None,) * _LEADING + apply(derivative, [*inputs, *grads[:-1]], token)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> tuple[Any, ...]:
        tangents = tangents[_LEADING:]
        derivative = ctx.call.jvp([tangent is not None for tangent in tangents])
        return *apply(derivative, [*ctx.saved_tensors, *tangents]), None

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], *arguments: Any) -> tuple[Any, Any]:
        pairs = list(zip(arguments[_LEADING:], in_dims[_LEADING:], strict=True))
        results = [
            apply(arguments[0], [t if dim is None else t.select(dim, i) for t, dim in pairs])
            for i in range(info.batch_size)
        ]
        by_output = zip(*results, strict=True)
        outputs = [None if each[0] is None else torch.stack(each) for each in by_output]
        return (*outputs, None), (*(None if output is None else 0 for output in outputs), None)


@eager
def apply(
    call: _core.Call, inputs: Sequence[Tensor | None], token: Tensor | None = None
) -> tuple[Any, ...]:
    """The outputs of `call`, each a tensor or `None`."""
    check_not_traced()
    outputs: tuple[Any, ...] = _Differentiable.apply(call, are_tracked(inputs), token, *inputs)  # type: ignore[no-untyped-call]
    return outputs[:-1]
