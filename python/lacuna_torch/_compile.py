"""The same calls as custom ops, for `torch.compile`. They have first derivatives only.

An op takes the index tensors and looks their structure up when it runs, so compiled code serves
every graph.
"""

from typing import Any

import torch
from torch import Tensor

from . import _core
from ._indices import Indices
from ._tensors import run

# `names` are those of the options and then those of the inputs, with spaces between them.
_ARGUMENTS = (
    "Tensor[] inputs, bool[] tracked, Tensor[] indices, str form, SymInt[] sizes, "
    "str function, str mode, str names, float[] options"
)


def _call_of(
    indices: list[Tensor],
    form: str,
    sizes: list[int],
    function: str,
    mode: str,
    names: str,
    options: list[float],
) -> _core.Call:
    graph = Indices(form, indices, sizes).structure(function)
    words = names.split()
    by_name = dict(zip(words, options, strict=False))
    return _core.Call(function, mode, by_name, {"graph": graph}, words[len(options) :])


@torch.library.custom_op(
    "lacuna::forward", mutates_args=(), schema=f"(SymInt[] shape, {_ARGUMENTS}) -> (Tensor, Tensor)"
)
def forward(
    shape: list[int], inputs: list[Tensor], tracked: list[bool], *settings: Any
) -> tuple[Tensor, Tensor]:
    output, token = run(_call_of(*settings), inputs, tracked)
    return output, torch.zeros(1, dtype=torch.int64) if token is None else token


@torch.library.custom_op(
    "lacuna::backward",
    mutates_args=(),
    schema=f"(Tensor grad, Tensor token, {_ARGUMENTS}) -> Tensor[]",
)
def backward(
    grad: Tensor, token: Tensor, inputs: list[Tensor], tracked: list[bool], *settings: Any
) -> list[Tensor]:
    """The gradients of the inputs that are tracked."""
    operands = [*inputs, grad]
    results = run(_call_of(*settings).vjp(tracked), operands, [False] * len(operands), token)
    return [result for result in results if result is not None]


@forward.register_fake
def _(shape: list[int], inputs: list[Tensor], *_: Any) -> tuple[Tensor, Tensor]:
    return inputs[0].new_empty(shape), inputs[0].new_empty(1, dtype=torch.int64)


@backward.register_fake
def _(
    grad: Tensor, token: Tensor, inputs: list[Tensor], tracked: list[bool], *_: Any
) -> list[Tensor]:
    return [t.new_empty(t.shape) for t, wanted in zip(inputs, tracked, strict=True) if wanted]


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    _, tensors, _, indices, *ctx.settings = inputs
    ctx.save_for_backward(output[1], *tensors, *indices)


def _differentiate(ctx: Any, grad: Tensor, _: Tensor | None) -> tuple[Any, ...]:
    token, *saved = ctx.saved_tensors
    wanted = list(ctx.needs_input_grad[1])
    inputs, indices = saved[: len(wanted)], saved[len(wanted) :]
    found = iter(backward(grad, token, inputs, wanted, indices, *ctx.settings))
    grads = [next(found) if is_wanted else None for is_wanted in wanted]
    # PyTorch takes an empty list for one of tensors, and wants such a list back.
    rest: list[Any] = [[] if setting == [] else None for setting in ctx.settings]
    return None, grads, None, [None] * len(indices), *rest


forward.register_autograd(_differentiate, setup_context=_save)
