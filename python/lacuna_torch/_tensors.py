"""Which tensors the extension can read, and how they get there and back."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack, to_dlpack  # type: ignore[attr-defined]

from . import _core

_FLOATS = (torch.float32, torch.float64, torch.bfloat16, torch.float16)
_INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool)


def check_tensor(op: str, name: str, value: object) -> None:
    """Raises unless `value` is a tensor on the CPU, of a dtype that lacuna has."""
    if not isinstance(value, Tensor):
        raise TypeError(f"{op}: {name} is a {type(value).__name__}, but must be a tensor.")
    if not value.is_cpu:
        raise ValueError(f"{op}: {name} is on {value.device}, but must be on the CPU. Use cpu().")
    if value.dtype not in _FLOATS and value.dtype not in _INTEGERS:
        raise TypeError(f"{op}: {name} is {value.dtype}, which lacuna lacks. Convert it with to().")


def check_dense(op: str, name: str, value: Tensor) -> None:
    check_tensor(op, name, value)
    if value.layout != torch.strided:
        raise TypeError(f"{op}: {name} is {value.layout}, but must be dense. Use to_dense().")


def promoted(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Under autocast, the floating tensors in the widest of their dtypes."""
    if not torch.is_autocast_enabled("cpu"):
        return tensors
    dtype = torch.bool
    for tensor in tensors.values():
        dtype = torch.promote_types(dtype, tensor.dtype)
    return {name: t.to(dtype) if t.is_floating_point() else t for name, t in tensors.items()}


def lend(tensor: Tensor | None) -> Any:
    if tensor is None:
        return None
    # DLPack cannot say that a view is negated.
    return to_dlpack(tensor.resolve_neg() if tensor.is_neg() else tensor)


def are_tracked(tensors: Sequence[Tensor | None]) -> list[bool]:
    enabled = torch.is_grad_enabled()
    return [enabled and tensor is not None and tensor.requires_grad for tensor in tensors]


def run(
    call: _core.Call,
    inputs: Sequence[Tensor | None],
    tracked: Sequence[bool],
    token: Tensor | None = None,
) -> list[Any]:
    """The outputs of `call`, and then its token. Each is a tensor or `None`."""
    address = 0 if token is None else token.data_ptr()
    capsules = call.run([lend(t) for t in inputs], tracked, address, torch.get_num_threads())
    return [None if capsule is None else from_dlpack(capsule) for capsule in capsules]
