"""`Pattern`, and the ops along its edges."""

import operator
from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from ._graph_ops import graph_op
from ._indices import Indices
from ._tensors import check_dense

End = Literal["target", "source"]


class Pattern:
    """The edges of a graph, sorted once for all the ops below.

    `edge_index` is [2, edges], with sources and then targets as in PyTorch Geometric. It is copied.
    `size` is the number of nodes, or the pair (sources, targets). Values and their gradients have a
    row for each edge, in the order of `edge_index`. An edge that repeats counts each time.
    """

    def __init__(self, edge_index: Tensor, size: int | Sequence[int]) -> None:
        check_dense("Pattern", "edge_index", edge_index)
        pair = size if isinstance(size, Sequence) else (size, size)
        if len(pair) != 2 or not all(hasattr(count, "__index__") for count in pair):
            raise TypeError(f"Pattern: size is {size}. Pass an integer, or (sources, targets).")
        copy = edge_index.clone(memory_format=torch.contiguous_format)
        self._indices = Indices("edge_index", [copy], [pair[1], pair[0]])
        if not torch.compiler.is_compiling():
            indices = self._indices._replace(sizes=[operator.index(n) for n in reversed(pair)])
            self._indices = indices._replace(kept=indices.structure("Pattern"))

    @property
    def size(self) -> tuple[int, int]:
        """The numbers of sources and of targets."""
        return self._count("source"), self._count("target")

    @property
    def num_edges(self) -> int:
        return self._indices.tensors[0].size(-1)

    def spmm(
        self,
        x: Tensor,
        values: Tensor | None = None,
        reduce: Literal["sum", "mean", "max", "min"] = "sum",
    ) -> Tensor:
        """Reduces `values[e] * x[source of e]` over the edges into each target, or gives 0.

        `x` is [sources, ...] and `values` [edges], by default ones. A sum also takes `x` [sources,
        heads, k] with `values` [edges, heads]. Of tied maxima or minima, that of the lowest source
        gets the gradient.
        """
        shape = [self._count("target"), *_sizes("spmm", "x", x)[1:]]
        return graph_op("Pattern.spmm", self._indices, {"x": x, "values": values}, shape, reduce)

    def sddmm(self, x_target: Tensor, x_source: Tensor) -> Tensor:
        """The dot product of the features at the two ends of each edge.

        They are [nodes, k], which gives [edges], or [nodes, heads, k], which gives [edges, heads].
        """
        _sizes("sddmm", "x_source", x_source)
        shape = [self.num_edges, *_sizes("sddmm", "x_target", x_target)[1:-1]]
        inputs = {"x_target": x_target, "x_source": x_source}
        return graph_op("Pattern.sddmm", self._indices, inputs, shape)

    def softmax(self, values: Tensor, by: End = "target") -> Tensor:
        """The softmax of `values` [edges, ...] over the edges of each target, or of each source."""
        return self._along_edges("softmax", values, self.num_edges, by)

    def log_softmax(self, values: Tensor, by: End = "target") -> Tensor:
        """The logarithm of `softmax`."""
        return self._along_edges("log_softmax", values, self.num_edges, by)

    def attention(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        bias: Tensor | None = None,
        dropout: float = 0.0,
        scale: float | None = None,
    ) -> Tensor:
        """`spmm(value, softmax(sddmm(query, key) * scale + bias))`, in one pass.

        `query` is [targets, k], `key` [sources, k] and `value` [sources, v], or each has heads
        between the two. `bias` is [edges] or [edges, heads]. `dropout` is the probability of
        dropping each weight, and `scale` is 1 / sqrt(k) by default.
        """
        _sizes("attention", "query", query)
        _sizes("attention", "key", key)
        shape = [self._count("target"), *_sizes("attention", "value", value)[1:]]
        inputs = {"query": query, "key": key, "value": value, "bias": bias}
        return graph_op(
            "Pattern.attention", self._indices, inputs, shape, dropout=dropout, scale=scale
        )

    def segment_sum(self, values: Tensor, by: End = "target") -> Tensor:
        """The sum of `values` [edges, ...] over the edges of each target, or of each source."""
        return self._along_edges("segment_sum", values, self._count(by), by)

    def segment_mean(self, values: Tensor, by: End = "target") -> Tensor:
        """As `segment_sum`. A node without edges gets 0, as in the next two."""
        return self._along_edges("segment_mean", values, self._count(by), by)

    def segment_max(self, values: Tensor, by: End = "target") -> Tensor:
        """As `segment_sum`. Tied edges share the gradient evenly."""
        return self._along_edges("segment_max", values, self._count(by), by)

    def segment_min(self, values: Tensor, by: End = "target") -> Tensor:
        """As `segment_max`."""
        return self._along_edges("segment_min", values, self._count(by), by)

    def gather(self, x: Tensor, by: End = "target") -> Tensor:
        """For each edge, the row of `x` that belongs to its target, or to its source."""
        shape = [self.num_edges, *_sizes("gather", "x", x)[1:]]
        return graph_op("Pattern.gather", self._indices, {"x": x}, shape, by)

    def __repr__(self) -> str:
        return f"Pattern(size={self.size}, num_edges={self.num_edges})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._indices.tensors[0], self.size)

    def _count(self, end: End) -> int:
        return self._indices.sizes[0 if end == "target" else 1]

    def _along_edges(self, method: str, values: Tensor, rows: int, by: End) -> Tensor:
        shape = [rows, *_sizes(method, "values", values)[1:]]
        return graph_op("Pattern." + method, self._indices, {"values": values}, shape, by)


def _sizes(method: str, name: str, tensor: Tensor) -> Sequence[int]:
    """Those of an argument that may not be left out."""
    check_dense("Pattern." + method, name, tensor)
    return tensor.shape
