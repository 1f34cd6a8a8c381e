"""Index tensors, and the cache of the sorted structures that lacuna makes of them."""

import weakref
from collections import OrderedDict
from collections.abc import Hashable
from typing import NamedTuple

import torch
from torch import Tensor

from . import _core
from ._tensors import lend
from ._tracing import eager

_MAX_STRUCTURES = 64

# Least recently used first. An entry goes when the memory of its indices does.
_cache: OrderedDict[Hashable, tuple[_core.Structure, object]] = OrderedDict()


class Indices(NamedTuple):
    """The arguments of a `Structure`, and the structure itself if someone keeps it."""

    form: str
    tensors: list[Tensor]
    sizes: list[int]
    kept: _core.Structure | None = None

    @eager
    def structure(self, op: str) -> _core.Structure:
        if self.kept is not None:
            return self.kept
        # The transforms of torch.func wrap even integer tensors, and hide their memory.
        tensors = [torch.func.debug_unwrap(tensor) for tensor in self.tensors]
        key = (self.form, *self.sizes, *((t.data_ptr(), t.shape, t.dtype) for t in tensors))
        threads = torch.get_num_threads()
        entry = _cache.pop(key, None)
        if entry is None or not entry[0].matches([lend(t) for t in tensors], threads):
            made = _core.Structure(op, self.form, [lend(t) for t in tensors], self.sizes, threads)
            forget = _cache.pop
            entry = made, weakref.ref(tensors[-1].untyped_storage(), lambda _: forget(key, None))
        _cache[key] = entry
        if len(_cache) > _MAX_STRUCTURES:
            _cache.popitem(last=False)
        return entry[0]


def indices_of(matrix: Tensor) -> Indices:
    """Those of a CSR or CSC matrix, or of a coalesced COO tensor."""
    sizes = list(matrix.shape[: matrix.sparse_dim()])
    # Indices that come from a tensor with a history would keep that history alive.
    matrix = matrix.detach()
    if matrix.layout == torch.sparse_csr:
        return Indices("csr", [matrix.crow_indices(), matrix.col_indices()], sizes)
    if matrix.layout == torch.sparse_csc:
        return Indices("csc", [matrix.ccol_indices(), matrix.row_indices()], sizes)
    return Indices("coo", [matrix.indices()], sizes)


def empty_cache() -> None:
    """Forgets the cached graphs, and gives lacuna's unused memory back to the system."""
    _cache.clear()
    _core.empty_cache()
