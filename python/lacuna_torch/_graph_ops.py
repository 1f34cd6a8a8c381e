"""Calls a function of the extension on a graph, eagerly or under `torch.compile`."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from . import _autograd, _compile, _core
from ._indices import Indices
from ._tensors import are_tracked, check_dense, promoted
from ._tracing import check_not_traced


def graph_op(
    function: str,
    graph: Indices,
    inputs: Mapping[str, Tensor | None],
    shape: Sequence[int],
    mode: str = "",
    **options: float | None,
) -> Tensor:
    """The result has `shape`, and the dtype of the first input. What is `None` is left out."""
    tensors = {name: tensor for name, tensor in inputs.items() if tensor is not None}
    for name, tensor in tensors.items():
        check_dense(function, name, tensor)
    tensors = promoted(tensors)
    if options.get("dropout"):
        # Drawn by PyTorch, so that its seeds, checkpoints and data loader's workers apply.
        tensors["seed"] = torch.randint(2**62, (), device="cpu")
    numbers = {name: float(value) for name, value in options.items() if value is not None}
    operands = list(tensors.values())

    output: Tensor
    if torch.compiler.is_compiling():
        check_not_traced()
        names = " ".join([*numbers, *tensors])
        structure = graph.tensors, graph.form, graph.sizes
        settings = function, mode, names, list(numbers.values())
        output, _ = _compile.forward(shape, operands, are_tracked(operands), *structure, *settings)
    else:
        structures = {"graph": graph.structure(function)}
        call = _core.Call(function, str(mode), numbers, structures, list(tensors))
        (output,) = _autograd.apply(call, operands)
    return output
