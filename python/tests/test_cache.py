"""The cache of graphs is never stale, and keeps nothing alive."""

import gc
import weakref

import lacuna_torch
import pytest
import torch
import torch_geometric.nn as pyg
from graphs import NODES, leaf, multigraph
from lacuna_torch import _core
from models import LAYERS, assert_twins_agree, twins

WRITES = {
    "in place": lambda index: index[0, -1:].fill_(NODES - 1),
    "data": lambda index: index.data[1, :1].fill_(NODES - 1),
    "numpy": lambda index: index.numpy()[1, 3:4].fill(NODES - 1),
}


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("layer", LAYERS)
def test_a_write_to_edge_index_is_noticed(layer, write):
    pair, x, edge_index = twins(layer(5, 4)), leaf(NODES, 5), multigraph()
    before = pair[0](x, edge_index)
    WRITES[write](edge_index)
    assert not torch.equal(pair[0](x, edge_index), before)
    assert_twins_agree(pair, lambda: (x, edge_index), [x])


def test_a_write_to_an_inference_tensor_is_noticed():
    ours, theirs = twins(pyg.GCNConv(5, 4))
    with torch.inference_mode():
        x, edge_index = torch.randn(NODES, 5).double(), multigraph()
        for _ in range(2):
            torch.testing.assert_close(ours(x, edge_index), theirs(x, edge_index))
            edge_index.copy_(multigraph())


def test_a_write_to_the_offsets_of_a_matrix_is_noticed():
    a = torch.tensor([[1.0, 0], [0, 2]]).to_sparse_csr()
    assert lacuna_torch.sparse.to_dense(a).tolist() == [[1, 0], [0, 2]]
    a.crow_indices().numpy()[1] = 2
    assert lacuna_torch.sparse.to_dense(a).tolist() == [[1, 2], [0, 0]]


def test_backward_is_for_the_graph_that_forward_saw():
    ours, theirs = twins(pyg.GATConv(5, 4))
    x, edge_index = leaf(NODES, 5), multigraph()
    (expected,) = torch.autograd.grad(theirs(x, edge_index).square().sum(), x)
    loss = ours(x, edge_index).square().sum()
    edge_index.data.zero_()
    torch.testing.assert_close(torch.autograd.grad(loss, x, create_graph=True)[0], expected)


@torch.no_grad()
def test_graphs_go_with_their_indices_and_are_bounded():
    layer, x = lacuna_torch.accelerate(pyg.GCNConv(5, 4)), torch.randn(NODES, 5)
    gc.collect()
    lacuna_torch.empty_cache()
    at_rest = _core.allocated_bytes()

    edge_index = multigraph()
    watcher = weakref.ref(edge_index)
    graphs = [edge_index.clone() for _ in range(200)]
    layer(x, edge_index)
    one_graph = _core.allocated_bytes() - at_rest
    del edge_index
    assert one_graph > 0
    assert watcher() is None
    assert _core.allocated_bytes() == at_rest

    for graph in graphs:
        layer(x, graph)
    assert _core.allocated_bytes() == at_rest + 64 * one_graph
