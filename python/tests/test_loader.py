"""`NeighborLoader`."""

import pickle

import pytest
import torch
import torch_geometric.nn as pyg
from graphs import multigraph
from lacuna_torch import NeighborLoader
from models import Network, twins
from torch_geometric.data import Data, HeteroData
from torch_geometric.sampler import NumNeighbors


@pytest.fixture
def data():
    edge_index = multigraph(200, 200, 1500)
    x, edge_attr = torch.randn(200, 5).double(), torch.randn(edge_index.size(1), 2)
    return Data(x, edge_index, edge_attr, y=torch.arange(200))


def test_batches_hold_true_edges_up_to_each_fanout(data):
    seeds = torch.arange(200) % 3 == 0
    degrees = data.edge_index[1].bincount(minlength=200)
    seen = []
    for batch in NeighborLoader(data, [4, 2], seeds, batch_size=16, shuffle=True):
        assert torch.equal(batch.n_id[batch.edge_index], data.edge_index[:, batch.e_id])
        assert torch.equal(batch.x, data.x[batch.n_id])
        assert torch.equal(batch.edge_attr, data.edge_attr[batch.e_id])
        assert len(batch.n_id.unique()) == batch.num_nodes == sum(batch.num_sampled_nodes)
        assert len(batch.e_id.unique()) == batch.num_edges == sum(batch.num_sampled_edges)
        fanouts = torch.tensor([4, 2, 0]).repeat_interleave(torch.tensor(batch.num_sampled_nodes))
        drawn = batch.edge_index[1].bincount(minlength=batch.num_nodes)
        assert torch.equal(drawn, degrees[batch.n_id].minimum(fanouts))
        assert torch.equal(batch.input_id, batch.n_id[: batch.batch_size])
        seen += batch.y[: batch.batch_size].tolist()
    assert sorted(seen) == list(range(0, 200, 3))


def test_all_neighbours_give_the_outputs_of_the_whole_graph(data):
    ours, theirs = twins(Network(pyg.SAGEConv))
    loader = pickle.loads(pickle.dumps(NeighborLoader(data, [-1, -1], batch_size=64)))
    outputs = [ours(batch.x, batch.edge_index)[: batch.batch_size] for batch in loader]
    torch.testing.assert_close(torch.cat(outputs), theirs(data.x, data.edge_index))


@pytest.mark.parametrize("workers", [0, 2])
def test_workers_and_epochs_draw_anew_but_follow_the_seed(data, workers):
    loader = NeighborLoader(data, [3, 3], torch.zeros(4, dtype=torch.int64), num_workers=workers)

    def two_epochs():
        torch.manual_seed(1)
        return [tuple(batch.e_id.tolist()) for _ in range(2) for batch in loader]

    draws = two_epochs()
    assert len(set(draws)) == 8
    assert two_epochs() == draws


def test_fanouts_may_be_num_neighbors(data):
    (batch,) = NeighborLoader(data, NumNeighbors([-1]), torch.tensor([7]))
    assert batch.num_edges == (data.edge_index[1] == 7).sum()


def test_what_is_not_served_raises(data):
    with pytest.raises(ValueError, match="NeighborLoader: replace is set"):
        NeighborLoader(data, [2], replace=True)
    with pytest.raises(ValueError, match="NeighborLoader: input_time is set"):
        NeighborLoader(data, [2], input_time=torch.arange(200))
    with pytest.raises(TypeError, match="NeighborLoader: data"):
        NeighborLoader(HeteroData(), [2])
    with pytest.raises(IndexError, match=r"seeds\[0\] is 200"):
        next(iter(NeighborLoader(data, [2], torch.tensor([200]))))
