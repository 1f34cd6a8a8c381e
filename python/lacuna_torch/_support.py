"""Whether lacuna can compute exactly what a layer of PyTorch Geometric would.

Each function gives the reason why not, or `None`.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, Parameter
from torch_geometric import EdgeIndex
from torch_geometric.nn import Linear, MessagePassing

from ._tracing import tracer_obstacle

_MODULE_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
_STAGES = ("message", "aggregate", "message_and_aggregate", "edge_update")
_STAGE_HOOKS = tuple(
    f"_{stage}_forward{when}_hooks" for stage in ("propagate", *_STAGES) for when in ("_pre", "")
)
_DTYPES = (torch.float32, torch.float64, torch.bfloat16, torch.float16)


def layer_obstacle(layer: MessagePassing, aggregations: tuple[str, ...]) -> str | None:
    if layer.aggr not in aggregations:
        return f"aggr is {layer.aggr}"
    if layer.flow != "source_to_target":
        return f"flow is {layer.flow}"
    if layer.node_dim not in (0, -2):
        return f"node_dim is {layer.node_dim}"
    if layer.explain:
        return "it is being explained"
    for hooks in _STAGE_HOOKS:
        if getattr(layer, hooks):
            return "it has a hook on message passing"
    for method in (*_STAGES, "update"):
        if method in layer.__dict__:
            return f"its {method} is replaced"
    return _hook_obstacle("aggr_module", layer.aggr_module)


def linear_obstacle(name: str, linear: Module) -> str | None:
    """For a linear layer that is never called, since lacuna reads its parameters."""
    if type(linear) not in (Linear, torch.nn.Linear) or "forward" in linear.__dict__:
        return f"{name} is not a plain Linear"
    if isinstance(linear.weight, torch.nn.UninitializedParameter):
        return f"{name} is lazy, until the first call"
    return _hook_obstacle(name, linear) or tensor_obstacle(name + ".weight", linear.weight)


def steps_of(network: Any) -> list[Any]:
    """What calling `network` comes to: the modules of a plain `Sequential`, or else itself."""
    is_plain = type(network) is torch.nn.Sequential and "forward" not in network.__dict__
    return list(network) if is_plain and _hook_obstacle("nn", network) is None else [network]


def _hook_obstacle(name: str, module: Module) -> str | None:
    for hooks in _MODULE_HOOKS:
        if getattr(module, hooks):
            return f"{name} has a hook"
    return None


def tensor_obstacle(name: str, tensor: Any) -> str | None:
    if not isinstance(tensor, Tensor) or not _is_plain(tensor):
        return f"{name} is a {type(tensor).__name__}"
    return None if tensor.is_cpu else f"{name} is on {tensor.device}"


def _is_plain(tensor: Tensor) -> bool:
    # Export runs the model on subclasses that stand for plain tensors.
    return type(tensor) in (Tensor, Parameter, EdgeIndex) or torch.compiler.is_exporting()


def features_obstacle(x: Any) -> str | None:
    if reason := tensor_obstacle("x", x):
        return reason
    if x.layout != torch.strided or x.is_complex():
        return f"x is {x.layout} and {x.dtype}"
    return "x has a batch dim" if x.dim() > 2 else None


def graph_obstacle(edge_index: Any, x: Any) -> str | None:
    if torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
        return "torch.jit.trace is running"
    if reason := tracer_obstacle() or tensor_obstacle("edge_index", edge_index):
        return reason
    if isinstance(edge_index, EdgeIndex) and isinstance(x, Tensor):
        known = [size for size in edge_index.sparse_size() if size is not None]
        if any((size,) != x.shape[:1] for size in known):
            return "the EdgeIndex has another size than x"
    if edge_index.layout == torch.strided:
        return None
    if edge_index.layout not in (torch.sparse_coo, torch.sparse_csr):
        return f"the adjacency is {edge_index.layout}"
    if edge_index.dim() != 2 or edge_index.dense_dim() != 0:
        return "the adjacency is not a matrix"
    if edge_index.layout == torch.sparse_coo and not edge_index.is_coalesced():
        return "the adjacency is not coalesced"
    return None


def broadcast_obstacle(name: str, tensor: Tensor, edge_index: Tensor, dims: int) -> str | None:
    """For what should have a row for each edge, and at most `dims` dims."""
    has_one_row = tensor.dim() == 0 or tensor.size(0) == 1
    if tensor.dim() > dims or (has_one_row and tensor.shape[:1] != edge_index.shape[1:]):
        return f"{name} is broadcast or reshaped"
    return None


def weights_obstacle(weights: Any, x: Tensor) -> str | None:
    """For edge weights, or an adjacency that holds them. PyTorch Geometric promotes dtypes."""
    if weights is None:
        return None
    if reason := tensor_obstacle("edge_weight", weights):
        return reason
    if weights.dtype == x.dtype or (weights.dtype in _DTYPES and torch.is_autocast_enabled("cpu")):
        return None
    return f"the edge weights are {weights.dtype} and x is {x.dtype}"
