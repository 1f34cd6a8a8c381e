"""The tracers of PyTorch that would record a call of lacuna wrongly."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import get_proxy_mode

Function = TypeVar("Function", bound=Callable[..., Any])


def eager(function: Function) -> Function:
    """For what calls the extension. After a graph break, `torch.compile` would trace it wrongly."""
    return cast(Function, torch.compiler.disable(function))  # type: ignore[no-untyped-call]


def tracer_obstacle() -> str | None:
    """Which of them is running, if any."""
    if not torch.compiler.is_compiling():
        # It does not see through DLPack, and would take the result for a constant.
        return None if get_proxy_mode() is None else "make_fx or torch.func.linearize is tracing"
    # A custom op has no rules for these, and would drop a tangent.
    if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
        return "torch.func or forward mode is being compiled"
    return None


def check_not_traced() -> None:
    if reason := tracer_obstacle():
        raise NotImplementedError(f"lacuna_torch cannot compute while {reason}. Call it eagerly.")
