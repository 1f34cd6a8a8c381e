"""Subclasses of PyTorch Geometric's layers that differ only in how `forward` computes."""

from typing import Any, ClassVar

import torch
import torch_geometric.nn as pyg
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from . import _support
from ._graph_ops import graph_op
from ._indices import Indices, indices_of


class Accelerated(pyg.MessagePassing):  # type: ignore[misc]
    """What the layers share. It adds no state but the reason for `report`."""

    aggregations: ClassVar[tuple[str, ...]] = ("add", "sum", "mean")
    # The linear layers whose parameters go to the extension.
    linears: ClassVar[tuple[str, ...]] = ()
    last_obstacle: str | None = None

    def obstacle(self) -> str | None:
        """Why lacuna cannot serve this layer as it is now, whatever its inputs."""
        for name in self.linears:
            linear = getattr(self, name, None)
            if linear is not None and (reason := _support.linear_obstacle(name, linear)):
                return reason
        return _support.layer_obstacle(self, self.aggregations)

    def _set_jittable_templates(self, raise_on_error: bool = False) -> None:
        """Copying calls this. For a subclass it would lose the `propagate` that explainers need."""

    def _declines(self, reason: str | None) -> bool:
        """Whether this call stays PyTorch Geometric's, given what speaks against its inputs."""
        if reason != self.last_obstacle:
            self.last_obstacle = reason
        return reason is not None or self.obstacle() is not None


def _pair(x: Any) -> tuple[Any, Any]:
    return (x[0], x[1]) if isinstance(x, (tuple, list)) else (x, x)


def _is_sparse(edge_index: Any) -> bool:
    return isinstance(edge_index, Tensor) and edge_index.layout != torch.strided


def _graph_of(edge_index: Tensor, source: Tensor, target: Tensor | None, size: Any) -> Indices:
    if _is_sparse(edge_index):
        return indices_of(edge_index)
    if isinstance(edge_index, EdgeIndex):
        size, edge_index = edge_index.sparse_size(), edge_index.as_tensor()
    sources, targets = (None, None) if size is None else size
    if sources is None:
        sources = _rows(source)
    if targets is None:
        targets = sources if target is None else _rows(target)
    return Indices("edge_index", [edge_index], [targets, sources])


def _rows(x: Tensor) -> int:
    # The extension has the message for a tensor without dims.
    return x.size(0) if x.dim() > 0 else 0


def _convolution_obstacle(x: Any, edge_index: Any, edge_weight: Any = None) -> str | None:
    source, target = _pair(x)
    reason = (
        _support.features_obstacle(source)
        or (None if target is None or target is source else _support.features_obstacle(target))
        or _support.graph_obstacle(edge_index, x)
        or _support.weights_obstacle(edge_index if _is_sparse(edge_index) else edge_weight, source)
    )
    if reason or edge_weight is None or _is_sparse(edge_index):
        return reason
    return _support.broadcast_obstacle("edge_weight", edge_weight, edge_index, dims=2)


def _to_save(x: Tensor, weight: Tensor | None) -> Tensor:
    """PyTorch Geometric saves `x` only to train the `weight` that multiplies it. Without one, the
    caller may write to it before backward, as in `x += layer(x, edge_index)`."""
    is_saved = weight is not None and weight.requires_grad
    return x.clone() if x.requires_grad and torch.is_grad_enabled() and not is_saved else x


def _convolve(
    layer: str,
    aggr: str,
    x: Any,
    edge_index: Tensor,
    edge_weight: Tensor | None,
    size: Any,
    parameters: dict[str, Tensor | None],
    **options: float,
) -> Tensor:
    source, target = _pair(x)
    graph = _graph_of(edge_index, source, target, size)
    if _is_sparse(edge_index):
        # A view would count as written when PyTorch Geometric's own layers mark the adjacency as
        # coalesced, and `torch.compile` cannot take one.
        edge_weight = edge_index.values().clone()
    direct = parameters.get("weight" if layer == "GCNConv" else "root_weight")
    saved = _to_save(source, direct if target is source else None)
    inputs = {"x": saved, "edge_weight": edge_weight, **parameters}
    if target is not source and ("root_weight" in parameters or "eps" in parameters):
        inputs["x_target"] = None if target is None else _to_save(target, direct)
    weight = parameters.get("weight")
    shape = [graph.sizes[0], *(source.shape[1:] if weight is None else weight.shape[:1])]
    return graph_op(layer, graph, inputs, shape, "mean" if aggr == "mean" else "sum", **options)


def _parameters_of(linear: Any, root: Any = None) -> dict[str, Tensor | None]:
    """Those of the linear layer for the neighbours, and of the one for the target itself."""
    parameters = {"weight": linear.weight, "bias": linear.bias}
    if root is not None:
        parameters["root_weight"] = root.weight
        if root.bias is not None:
            parameters["bias"] = root.bias if linear.bias is None else root.bias + linear.bias
    return parameters


class GCNConv(pyg.GCNConv, Accelerated):  # type: ignore[misc]
    linears = ("lin",)
    _cached_edge_index: Any

    def obstacle(self) -> str | None:
        return super().obstacle() or (None if self.lin.bias is None else "lin has a bias")

    def forward(self, x: Any, edge_index: Any, edge_weight: Any = None) -> Any:
        graph, weights, normalize = edge_index, edge_weight, self.normalize
        if normalize and isinstance(x, Tensor) and isinstance(edge_index, Tensor):
            if self.cached and self._cached_edge_index is None:
                settings = self.improved, self.add_self_loops, self.flow, x.dtype
                self._cached_edge_index = gcn_norm(graph, weights, x.size(self.node_dim), *settings)
            if self._cached_edge_index is not None:
                (graph, weights), normalize = self._cached_edge_index, False
        reason = _support.tensor_obstacle("x", x) or _convolution_obstacle(x, graph, weights)
        if self._declines(reason):
            return super().forward(x, edge_index, edge_weight)
        # PyTorch Geometric adds to the loops of an adjacency, but keeps those of an edge_index. It
        # ignores `improved` if there are no weights.
        is_improved = self.improved and (_is_sparse(graph) or weights is not None)
        return _convolve(
            "GCNConv",
            self.aggr,
            x,
            graph,
            weights,
            None,
            {"weight": self.lin.weight, "bias": self.bias},
            normalize=normalize,
            loop_weight=(2 if is_improved else 1) if self.add_self_loops else 0,
            adds_to_loops=_is_sparse(graph),
        )


class SAGEConv(pyg.SAGEConv, Accelerated):  # type: ignore[misc]
    linears = ("lin_l", "lin_r")

    def forward(self, x: Any, edge_index: Any, size: Any = None) -> Any:
        if self._declines(_convolution_obstacle(x, edge_index)):
            return super().forward(x, edge_index, size)
        source, target = _pair(x)
        if self.project and hasattr(self, "lin"):
            x = self.lin(source).relu(), target
        root = self.lin_r if self.root_weight and target is not None else None
        parameters = _parameters_of(self.lin_l, root)
        out = _convolve("SAGEConv", self.aggr, x, edge_index, None, size, parameters)
        return torch.nn.functional.normalize(out, dim=-1) if self.normalize else out


class GraphConv(pyg.GraphConv, Accelerated):  # type: ignore[misc]
    linears = ("lin_rel", "lin_root")

    def forward(self, x: Any, edge_index: Any, edge_weight: Any = None, size: Any = None) -> Any:
        if self._declines(_convolution_obstacle(x, edge_index, edge_weight)):
            return super().forward(x, edge_index, edge_weight, size)
        parameters = _parameters_of(self.lin_rel, None if _pair(x)[1] is None else self.lin_root)
        return _convolve("GraphConv", self.aggr, x, edge_index, edge_weight, size, parameters)


class GINConv(pyg.GINConv, Accelerated):  # type: ignore[misc]
    def forward(self, x: Any, edge_index: Any, size: Any = None) -> Any:
        source, target = _pair(x)
        reason = _convolution_obstacle(x, edge_index)
        if reason is None and not source.is_floating_point():
            reason = "x holds integers"
        elif reason is None and target is not None and target.shape[1:] != source.shape[1:]:
            reason = "the pair of features has two widths"
        if self._declines(reason):
            return super().forward(x, edge_index, size)
        # A leading linear layer joins the call, where it may come before the aggregation.
        steps = _support.steps_of(self.nn)
        parameters = {}
        if steps and _support.linear_obstacle("nn", steps[0]) is None:
            parameters, steps = _parameters_of(steps[0]), steps[1:]
        if target is not None:
            parameters["eps"] = self.eps.to(source.dtype)
        out = _convolve("GINConv", self.aggr, x, edge_index, None, size, parameters)
        for step in steps:
            out = step(out)
        return out


class Attention(Accelerated):
    """What the attention layers share."""

    aggregations = ("add", "sum")
    # The parameters beside those of `linears`.
    vectors: ClassVar[tuple[str, ...]] = ()

    def _inputs_obstacle(self, x: Any, edge_index: Any, edge_attr: Any) -> str | None:
        if isinstance(x, (tuple, list)):
            return "x is a pair"
        if reason := _support.features_obstacle(x) or _support.graph_obstacle(edge_index, x):
            return reason
        if _is_sparse(edge_index) and edge_index.size(0) != edge_index.size(1):
            return "the adjacency is not square"
        if edge_attr is None:
            return None
        if self.lin_edge is None or _is_sparse(edge_index):
            return "edge_attr comes without an edge_dim, or beside an adjacency"
        if reason := _support.tensor_obstacle("edge_attr", edge_attr):
            return reason
        return _support.broadcast_obstacle("edge_attr", edge_attr, edge_index, dims=2)

    def _attend(
        self,
        layer: str,
        x: Tensor,
        edge_index: Tensor,
        edge_attr: Tensor | None,
        unused: list[str],
        **options: float,
    ) -> Tensor:
        # In each layer, the first linear layer multiplies x.
        saved = _to_save(x, getattr(self, self.linears[0]).weight)
        inputs = {"x": saved, "edge_attr": edge_attr}
        if edge_attr is None:
            unused = [*unused, "lin_edge", "att_edge"]
        elif edge_attr.dim() == 1:
            inputs["edge_attr"] = edge_attr.unsqueeze(1)
        for name in self.vectors:
            inputs[name] = None if name in unused else getattr(self, name)
        for name in self.linears:
            linear = getattr(self, name, None)
            if linear is not None and name not in unused:
                inputs |= {name + ".weight": linear.weight, name + ".bias": linear.bias}
        graph = _graph_of(edge_index, x, x, None)
        return graph_op(
            layer,
            graph,
            inputs,
            [graph.sizes[0], self.out_channels * (self.heads if self.concat else 1)],
            mode="sum",
            out_channels=self.out_channels,
            heads=self.heads,
            concat=self.concat,
            dropout=self.dropout if self.training else 0.0,
            edge_dim=None if edge_attr is None else self.lin_edge.weight.size(1),
            **options,
        )


class AdditiveAttention(Attention):
    def _inputs_obstacle(self, x: Any, edge_index: Any, edge_attr: Any) -> str | None:
        fills_means = isinstance(self.fill_value, str) and self.fill_value == "mean"
        if edge_attr is not None and self.add_self_loops and not fills_means:
            return "fill_value is not mean"
        return super()._inputs_obstacle(x, edge_index, edge_attr)

    def _options(self) -> dict[str, float]:
        return {"negative_slope": self.negative_slope, "add_self_loops": self.add_self_loops}


_RETURNS_WEIGHTS = "return_attention_weights is set"


class GATConv(pyg.GATConv, AdditiveAttention):  # type: ignore[misc]
    linears = ("lin", "lin_edge", "res")
    vectors = ("att_src", "att_dst", "att_edge", "bias")

    def obstacle(self) -> str | None:
        return "in_channels is a pair" if self.lin is None else super().obstacle()

    def forward(
        self,
        x: Any,
        edge_index: Any,
        edge_attr: Any = None,
        size: Any = None,
        return_attention_weights: bool | None = None,
    ) -> Any:
        reason = self._inputs_obstacle(x, edge_index, edge_attr)
        if reason is None and size is not None and tuple(size) != (_rows(x), _rows(x)):
            reason = "size is not that of x"
        if self._declines(reason if return_attention_weights is None else _RETURNS_WEIGHTS):
            return super().forward(x, edge_index, edge_attr, size, return_attention_weights)
        return self._attend("GATConv", x, edge_index, edge_attr, [], **self._options())


class GATv2Conv(pyg.GATv2Conv, AdditiveAttention):  # type: ignore[misc]
    linears = ("lin_l", "lin_r", "lin_edge", "res")
    vectors = ("att", "bias")

    def forward(
        self,
        x: Any,
        edge_index: Any,
        edge_attr: Any = None,
        return_attention_weights: bool | None = None,
    ) -> Any:
        reason = self._inputs_obstacle(x, edge_index, edge_attr)
        if self._declines(reason if return_attention_weights is None else _RETURNS_WEIGHTS):
            return super().forward(x, edge_index, edge_attr, return_attention_weights)
        unused = ["lin_r"] if self.share_weights else []
        return self._attend("GATv2Conv", x, edge_index, edge_attr, unused, **self._options())


class TransformerConv(pyg.TransformerConv, Attention):  # type: ignore[misc]
    linears = ("lin_key", "lin_query", "lin_value", "lin_edge", "lin_skip", "lin_beta")

    def forward(
        self,
        x: Any,
        edge_index: Any,
        edge_attr: Any = None,
        return_attention_weights: bool | None = None,
    ) -> Any:
        reason = self._inputs_obstacle(x, edge_index, edge_attr)
        if edge_attr is None and self.lin_edge is not None:
            reason = "edge_attr is missing"
        if self._declines(reason if return_attention_weights is None else _RETURNS_WEIGHTS):
            return super().forward(x, edge_index, edge_attr, return_attention_weights)
        unused = [] if self.root_weight else ["lin_skip", "lin_beta"]
        return self._attend("TransformerConv", x, edge_index, edge_attr, unused)


# By the class that each stands in for.
REPLACEMENTS = {
    layer.__bases__[0]: layer
    for layer in (GCNConv, SAGEConv, GraphConv, GINConv, GATConv, GATv2Conv, TransformerConv)
}
