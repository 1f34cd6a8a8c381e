"""Accelerated layers against PyTorch Geometric's own."""

import itertools

import pytest
import torch
import torch_geometric.nn as pyg
from graphs import NODES, leaf, multigraph, without_repeated_loops
from models import ATTENTION, LAYERS, Network, assert_twins_agree, gin, twins
from torch_geometric import EdgeIndex
from torch_geometric.data import HeteroData


def combinations(layer, **choices):
    for values in itertools.product(*choices.values()):
        options = dict(zip(choices, values, strict=True))
        yield pytest.param(layer, options, id=f"{layer.__name__}{options}")


BOTH = (False, True)
SUMS = ("add", "mean")
CONVOLUTIONS = [
    *combinations(pyg.GCNConv, improved=BOTH, cached=BOTH, add_self_loops=BOTH),
    *combinations(pyg.GCNConv, normalize=BOTH, bias=BOTH, aggr=SUMS),
    *combinations(pyg.SAGEConv, aggr=SUMS, normalize=BOTH, root_weight=BOTH, project=BOTH),
    *combinations(pyg.GraphConv, aggr=SUMS, bias=BOTH),
    *combinations(gin, aggr=SUMS, eps=[0.3], train_eps=BOTH),
]
ADDITIVE = {"heads": [1, 3], "concat": BOTH, "add_self_loops": BOTH, "residual": BOTH}
ATTENTIONS = [
    *combinations(pyg.GATConv, **ADDITIVE),
    *combinations(pyg.GATConv, bias=[False], negative_slope=[0.7]),
    *combinations(pyg.GATv2Conv, **ADDITIVE),
    *combinations(pyg.GATv2Conv, bias=BOTH, share_weights=BOTH, negative_slope=[0.7]),
    *combinations(pyg.TransformerConv, heads=[3], concat=BOTH, beta=BOTH, root_weight=BOTH),
    *combinations(pyg.TransformerConv, bias=[False]),
]


@pytest.mark.parametrize("out_channels", [2, 16])
@pytest.mark.parametrize(("layer", "options"), CONVOLUTIONS + ATTENTIONS)
def test_an_edge_index(layer, options, out_channels):
    pair = twins(layer(5, out_channels, **options))
    x, edge_index = leaf(NODES, 5), multigraph()
    for _ in range(2):
        assert_twins_agree(pair, lambda: (x, edge_index), [x])


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr])
@pytest.mark.parametrize(("layer", "options"), CONVOLUTIONS + ATTENTIONS)
def test_a_sparse_adjacency(layer, options, layout):
    dense = torch.zeros(NODES, NODES, dtype=torch.float64)
    dense[tuple(multigraph())] = 1
    adjacency = (dense * (0.5 + torch.rand_like(dense))).to_sparse(layout=layout)
    x = leaf(NODES, 5)
    assert_twins_agree(twins(layer(5, 4, **options)), lambda: (x, adjacency), [x])


@pytest.mark.parametrize("is_learned", BOTH)
@pytest.mark.parametrize(
    ("layer", "options"),
    [
        *combinations(pyg.GCNConv, improved=BOTH, add_self_loops=BOTH),
        *combinations(pyg.GCNConv, normalize=[False]),
        *combinations(pyg.GraphConv, aggr=SUMS),
    ],
)
def test_edge_weights_that_change_between_calls(layer, options, is_learned):
    pair = twins(layer(5, 4, **options))
    x, edge_index = leaf(NODES, 5), without_repeated_loops(multigraph())
    weights = torch.ones(edge_index.size(1), dtype=torch.float64, requires_grad=is_learned)
    for _ in range(2):
        weights.data.uniform_(0.5, 2)
        assert_twins_agree(pair, lambda: (x, edge_index, weights), [x] + [weights] * is_learned)


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.nn.Sequential(torch.nn.Linear(5, 2), torch.nn.Tanh(), torch.nn.Linear(2, 3)),
        lambda: torch.nn.Sequential(torch.nn.Tanh(), torch.nn.Linear(5, 3)),
        lambda: pyg.MLP([5, 4, 3]),
        lambda: torch.tanh,
    ],
)
def test_the_networks_of_a_gin(make):
    pair = twins(pyg.GINConv(make(), train_eps=True))
    x, edge_index = leaf(NODES, 5), multigraph()
    assert_twins_agree(pair, lambda: (x, edge_index), [x])
    for layer in pair:
        if isinstance(layer.nn, torch.nn.Module):
            layer.nn.register_forward_hook(lambda *call: 2 * call[2])
    assert_twins_agree(pair, lambda: (x, edge_index), [x])


def test_the_values_of_an_adjacency_learn():
    ours, theirs = twins(pyg.GraphConv(5, 4))
    adjacency = (torch.rand(NODES, NODES).double() - 0.7).relu().to_sparse().requires_grad_()
    x, weights = leaf(NODES, 5), adjacency.values().detach().requires_grad_()
    ours(x, adjacency).square().sum().backward()
    theirs(x, adjacency.indices().flip(0), weights).square().sum().backward()
    torch.testing.assert_close(adjacency.grad.coalesce().values(), weights.grad)


@pytest.mark.parametrize("edge_sizes", [(), (3,)])
@pytest.mark.parametrize(("layer", "options"), ATTENTIONS)
def test_edge_features(layer, options, edge_sizes):
    pair = twins(layer(5, 4, edge_dim=max(edge_sizes, default=1), **options))
    x, edge_index = leaf(NODES, 5), multigraph()
    is_transformer = layer is pyg.TransformerConv
    edge_attr = leaf(edge_index.size(1), *(edge_sizes or [1] * is_transformer))
    assert_twins_agree(pair, lambda: (x, edge_index, edge_attr), [x, edge_attr])
    if not is_transformer:
        assert_twins_agree(pair, lambda: (x, edge_index), [x])


@pytest.mark.parametrize("has_targets", BOTH)
@pytest.mark.parametrize("layer", [pyg.SAGEConv, pyg.GraphConv, gin])
def test_two_kinds_of_node(layer, has_targets):
    pair = twins(gin(5, 4) if layer is gin else layer((5, 3), 4))
    source, target = leaf(NODES, 5), leaf(7, 5 if layer is gin else 3)
    x, edge_index = (source, target if has_targets else None), multigraph(targets=7)
    size = None if has_targets else (NODES, 7)
    assert_twins_agree(pair, lambda: (x, edge_index), [source, target], size=size)


@pytest.mark.parametrize("layer", LAYERS)
def test_odd_but_valid_inputs(layer):
    pair = twins(layer(5, 4))
    x, edge_index = leaf(5, NODES), multigraph()
    for graph in (
        edge_index[:, :0],
        edge_index.t().contiguous().t(),
        edge_index[:, ::2],
        EdgeIndex(edge_index, sparse_size=(NODES, NODES)),
    ):
        assert_twins_agree(pair, lambda graph=graph: (x.t(), graph), [x])
    torch.testing.assert_close(pair[0](x.t(), edge_index.int()), pair[1](x.t(), edge_index))
    assert pair[0](x.t()[:0], edge_index[:, :0]).shape == (0, 4)


@pytest.mark.parametrize("layer", LAYERS)
def test_training_on_a_graph_large_enough_for_threads(layer):
    models = twins(Network(layer))
    x, edge_index = torch.randn(3000, 5).double() / 30, multigraph(3000, 3000, 70_000)
    for model in models:
        optimizer = torch.optim.SGD(model.parameters(), 1e-4, momentum=0.9)
        for _ in range(3):
            optimizer.zero_grad()
            model(x, edge_index).sin().mean().backward()
            optimizer.step()
    torch.testing.assert_close(models[0].state_dict(), models[1].state_dict())


@pytest.mark.parametrize("layer", ATTENTION)
def test_dropout_follows_the_seed_and_the_mode(layer):
    ours, theirs = twins(layer(5, 4, dropout=0.5))
    x, edge_index = leaf(NODES, 5), multigraph()

    def seeded(x):
        torch.manual_seed(1)
        return ours(x, edge_index)

    assert not torch.equal(ours(x, edge_index), ours(x, edge_index))
    assert torch.autograd.gradcheck(seeded, x, fast_mode=True, check_forward_ad=True)
    with torch.no_grad():
        mean = sum(ours(x, edge_index) for _ in range(2000)) / 2000
    torch.testing.assert_close(mean, theirs.eval()(x, edge_index), rtol=0, atol=0.25)
    assert_twins_agree((ours.eval(), theirs), lambda: (x, edge_index), [x])


def test_a_heterogeneous_model():
    data = HeteroData()
    data["a"].x, data["b"].x = leaf(NODES, 5), leaf(7, 5)
    data["a", "to", "b"].edge_index = multigraph(targets=7)
    data["b", "to", "a"].edge_index = multigraph(sources=7)
    ours, theirs = twins(pyg.to_hetero(pyg.GraphSAGE(5, 8, 2), data.metadata()))
    inputs = data.x_dict, data.edge_index_dict
    torch.testing.assert_close(ours(*inputs), theirs(*inputs))
