"""A `NeighborLoader` that samples with lacuna."""

from collections.abc import Sequence
from typing import Any

import torch
import torch_geometric.loader
from torch import Tensor
from torch.utils.dlpack import from_dlpack
from torch_geometric import EdgeIndex
from torch_geometric.data import Data
from torch_geometric.sampler import (
    BaseSampler,
    NodeSamplerInput,
    NumNeighbors,
    SamplerOutput,
)

from . import _core
from ._tensors import check_dense, lend

_OP = "NeighborLoader"

# PyTorch Geometric's options that change what is sampled, with the only values that are served.
_DEFAULTS = {
    "input_time": None,
    "replace": False,
    "subgraph_type": "directional",
    "disjoint": False,
    "time_attr": None,
    "weight_attr": None,
    "neighbor_sampler": None,
    "directed": True,
}


class _Sampler(BaseSampler):  # type: ignore[misc]
    def __init__(self, edge_index: Tensor, nodes: int, fanouts: list[int]) -> None:
        self._arguments = edge_index, nodes, fanouts
        threads = torch.get_num_threads()
        graph = _core.Structure(_OP, "edge_index", [lend(edge_index)], [nodes, nodes], threads)
        self._sampler = _core.Sampler(graph, fanouts, threads)
        # This builds what sampling needs now, so that forked workers share it.
        self._sampler.subgraph(lend(torch.empty(0, dtype=torch.int64, device="cpu")), 0, threads)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Sampler, self._arguments

    def sample_from_edges(self, *_: Any) -> SamplerOutput:
        raise NotImplementedError(f"{_OP} samples from nodes only.")

    def sample_from_nodes(self, index: NodeSamplerInput, **_: Any) -> SamplerOutput:
        # Drawn by PyTorch, which gives each worker and each epoch numbers of their own.
        seed = int(torch.randint(2**62, (), device="cpu"))
        capsules, node_counts, edge_counts = self._sampler.subgraph(
            lend(index.node), seed, torch.get_num_threads()
        )
        nodes, (sources, targets), edges = map(from_dlpack, capsules)
        return SamplerOutput(
            node=nodes,
            row=sources,
            col=targets,
            edge=edges,
            num_sampled_nodes=node_counts,
            num_sampled_edges=edge_counts,
            metadata=(index.input_id, index.time),
        )


class NeighborLoader(torch_geometric.loader.NeighborLoader):  # type: ignore[misc]
    """PyTorch Geometric's loader for a `Data` with an `edge_index`. It needs no pyg-lib.

    It draws uniformly and without replacement. Other arguments, such as `batch_size`, `shuffle`,
    `num_workers` and `transform`, are as there.
    """

    def __init__(
        self,
        data: Data,
        num_neighbors: Sequence[int] | NumNeighbors,
        input_nodes: Any = None,
        **options: Any,
    ) -> None:
        remedy = "Use PyTorch Geometric's NeighborLoader for that."
        if not isinstance(data, Data) or data.edge_index is None:
            raise TypeError(f"{_OP}: data is not a Data with an edge_index. {remedy}")
        for name, default in _DEFAULTS.items():
            value = options.pop(name, default)
            if value is not default and getattr(value, "value", value) != default:
                raise ValueError(f"{_OP}: {name} is set, which lacuna lacks. {remedy}")
        edge_index = data.edge_index
        edge_index = edge_index.as_tensor() if isinstance(edge_index, EdgeIndex) else edge_index
        check_dense(_OP, "edge_index", edge_index.cpu())
        if isinstance(num_neighbors, NumNeighbors):
            num_neighbors = num_neighbors.get_values()
        sampler = _Sampler(edge_index.cpu(), data.num_nodes, list(num_neighbors))
        super().__init__(data, num_neighbors, input_nodes, neighbor_sampler=sampler, **options)
