"""The formulations in DGL, on the CPU."""

from collections.abc import Callable, Iterator
from functools import partial

import dgl
import torch
import workloads
from dgl import graphbolt, ops
from matrix import Matrix
from timing import Step
from torch import Tensor
from workloads import CLASSES, FANOUTS, FEATURES, HEAD_WIDTH, HEADS, WIDTHS, Case

LIBRARY = f"DGL {dgl.__version__}"


def graph_cases(a: Matrix) -> Iterator[Case]:
    graph = dgl.graph((a.columns, a.rows), num_nodes=a.height, idtype=torch.int32)
    graph.create_formats_()

    def spmm(values: Tensor, x: Tensor) -> Tensor:
        return ops.u_mul_e_sum(graph, x, values[:, None])

    def sddmm(x: Tensor, y: Tensor) -> Tensor:
        return ops.v_dot_u(graph, x, y).view(-1)

    # DGL reaches libxsmm only without edge weights, so these two do a little less than lacuna does.
    def unweighted_spmm(k: int) -> Step:
        return partial(ops.copy_u_sum, graph, a.randn(a.width, k))

    def unweighted_gcn() -> Step:
        layer = partial(dgl.nn.GraphConv, FEATURES, norm="none", allow_zero_in_degree=True)
        layers = [layer(FEATURES), layer(CLASSES)]
        return workloads.network_step(a, layers, lambda layer, h: layer(graph, h))

    def gat() -> Step:
        layer = partial(dgl.nn.GATConv, allow_zero_in_degree=True)
        layers = [layer(FEATURES, HEAD_WIDTH, HEADS), layer(HEADS * HEAD_WIDTH, CLASSES, 1)]
        return workloads.network_step(a, layers, lambda layer, h: layer(graph, h).flatten(1))

    for k in WIDTHS:
        yield Case(f"spmm k={k} fwd", "copy_u_sum, without weights", partial(unweighted_spmm, k))
        yield workloads.spmm(a, k, "u_mul_e_sum", lambda m, _: partial(spmm, m.values))
        yield workloads.spmm_with_backward(a, k, "u_mul_e_sum", spmm)
        yield workloads.sddmm(a, k, "v_dot_u", sddmm)
    for dim, directed in ((1, graph), (0, graph.reverse())):
        yield workloads.softmax(a, dim, "edge_softmax", partial(ops.edge_softmax, directed))
    yield workloads.attention(a, "message passing", sddmm, partial(ops.edge_softmax, graph), spmm)
    yield Case("gcn step", "GraphConv, without weights", unweighted_gcn)
    yield Case("gat step", "GATConv", gat)

    sampler = dgl.dataloading.NeighborSampler(FANOUTS[::-1])
    by_target = graph.long().formats("csc")
    yield workloads.sampling(a, "NeighborSampler", partial(sampler.sample_blocks, by_target))
    bolt = graphbolt.fused_csc_sampling_graph(*a.csr32)

    def bolt_sample(seeds: Tensor) -> Tensor:
        nodes = seeds.int()
        for fanout in FANOUTS:
            picked = bolt.sample_neighbors(nodes, torch.tensor([fanout]))
            nodes = graphbolt.unique_and_compact_csc_formats(picked.sampled_csc, nodes)[0]
        return nodes

    yield workloads.sampling(a, "GraphBolt", bolt_sample)


CASES: dict[str, Callable[[Matrix], Iterator[Case]]] = {"small": graph_cases, "large": graph_cases}
