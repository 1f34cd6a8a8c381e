"""Faster graph layers and sparse autograd for PyTorch and PyTorch Geometric."""

import importlib
from typing import TYPE_CHECKING, Any

# First, so that the extension finds PyTorch's OpenMP runtime and does not load a second one.
import torch  # noqa: F401

from . import sparse
from ._indices import empty_cache
from ._pattern import Pattern

if TYPE_CHECKING:
    from ._accelerate import Report, accelerate, report
    from ._loader import NeighborLoader

__all__ = ["NeighborLoader", "Pattern", "Report", "accelerate", "empty_cache", "report", "sparse"]

# These import PyTorch Geometric, which takes seconds and may lag behind the newest PyTorch.
_LAZY_MODULES = {
    "NeighborLoader": "._loader",
    "Report": "._accelerate",
    "accelerate": "._accelerate",
    "report": "._accelerate",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY_MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_LAZY_MODULES[name], __name__), name)
