"""What `accelerate` keeps, and what it leaves to PyTorch Geometric."""

import copy
import pickle
import subprocess
import sys

import lacuna_torch
import pytest
import torch
import torch.nn.utils.prune
import torch_geometric.nn as pyg
from graphs import NODES, leaf, multigraph
from models import LAYERS, Network, assert_twins_agree, gin, twins
from torch_geometric import EdgeIndex


@pytest.mark.parametrize("layer", LAYERS)
def test_the_model_keeps_its_parameters_and_copies(layer):
    model = Network(layer)
    parameters, keys, text = list(model.parameters()), list(model.state_dict()), repr(model)
    x, edge_index = torch.randn(NODES, 5), multigraph()

    assert lacuna_torch.accelerate(lacuna_torch.accelerate(model)) is model
    expected = model(x, edge_index)

    assert all(a is b for a, b in zip(parameters, model.parameters(), strict=True))
    assert (list(model.state_dict()), repr(model)) == (keys, text)
    for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert torch.equal(other(x, edge_index), expected)
        assert lacuna_torch.report(other).accelerated == ["first", "second"]


def test_a_saved_model_runs_in_another_process(tmp_path):
    model = lacuna_torch.accelerate(pyg.GATConv(5, 4))
    inputs = torch.randn(NODES, 5), multigraph()
    torch.save((model, inputs, model(*inputs)), tmp_path / "model.pt")
    program = """
import sys, torch
model, inputs, expected = torch.load(sys.argv[1], weights_only=False)
assert torch.equal(model(*inputs), expected)
torch.testing.assert_close(model(*inputs, return_attention_weights=True)[0], expected)
"""
    subprocess.run([sys.executable, "-c", program, tmp_path / "model.pt"], check=True)


class Doubled(pyg.GCNConv):
    def message(self, x_j, edge_weight):
        return 2 * super().message(x_j, edge_weight)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: pyg.SAGEConv(5, 4, aggr="max"), "aggr is max"),
        (lambda: pyg.SAGEConv(5, 4, aggr=["mean", "std"]), "aggr is ['mean', 'std']"),
        (lambda: pyg.GATConv(5, 4, aggr="mean"), "aggr is mean"),
        (lambda: pyg.GCNConv(5, 4, flow="target_to_source"), "flow is target_to_source"),
        (lambda: pyg.GATConv((5, 5), 4), "in_channels is a pair"),
        (lambda: pyg.ChebConv(5, 4, 2), "lacuna has no ChebConv"),
        (lambda: Doubled(5, 4), "lacuna has no Doubled"),
    ],
)
def test_options_that_stay(make, reason):
    x, edge_index = leaf(NODES, 5), multigraph()
    assert_twins_agree(twins(make()), lambda: (x, edge_index), [x], reason)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (
            lambda layer: layer.register_message_forward_hook(lambda *call: 2 * call[2]),
            "it has a hook on message passing",
        ),
        (
            lambda layer: layer.lin.register_forward_hook(lambda *call: 2 * call[2]),
            "lin has a hook",
        ),
        (
            lambda layer: torch.nn.utils.prune.l1_unstructured(layer.lin, "weight", 0.5),
            "lin has a hook",
        ),
        (
            lambda layer: torch.nn.utils.parametrizations.weight_norm(layer.lin),
            "lin is not a plain Linear",
        ),
        (lambda layer: setattr(layer, "update", torch.tanh), "its update is replaced"),
    ],
)
def test_changes_after_accelerate_take_effect(change, reason):
    pair = twins(pyg.GCNConv(5, 4))
    for layer in pair:
        change(layer)
    x, edge_index = leaf(NODES, 5), multigraph()
    assert_twins_agree(pair, lambda: (x, edge_index), [x], reason)


def test_inputs_that_are_broadcast_stay():
    x, edge_index = leaf(NODES, 5), multigraph()
    edges = edge_index.size(1)
    for layer, name, shapes in [
        (pyg.GraphConv(5, 4), "edge_weight", [(), (1,), (1, edges)]),
        (pyg.TransformerConv(5, 4, edge_dim=2), "edge_attr", [(1, 2), (edges, 1, 2)]),
    ]:
        for shape in shapes:
            inputs = x, edge_index, leaf(shape)
            reason = f"{name} is broadcast or reshaped"
            assert_twins_agree(twins(layer), lambda inputs=inputs: inputs, inputs[::2], reason)
    pair = leaf(NODES, 1), x
    reason = "the pair of features has two widths"
    assert_twins_agree(twins(gin(5, 4)), lambda: (pair, edge_index), pair, reason)


@pytest.mark.parametrize("layer", [pyg.GCNConv, pyg.GATConv])
def test_an_edge_index_whose_inferred_size_misses_a_node_stays(layer):
    x, edge_index = leaf(NODES, 5), EdgeIndex(multigraph())
    edge_index.get_sparse_size()
    reason = "the EdgeIndex has another size than x"
    assert_twins_agree(twins(layer(5, 4)), lambda: (x, edge_index), [x], reason)


def test_the_report_follows_the_last_call():
    pair = twins(pyg.GraphConv(5, 4))
    x, batch, edge_index = leaf(NODES, 5), leaf(2, NODES, 5), multigraph()
    counts = torch.randint(3, (edge_index.size(1),))

    assert_twins_agree(pair, lambda: (batch, edge_index), [batch], "x has a batch dim")
    assert str(lacuna_torch.report(pair[0])) == (
        "the model: PyTorch Geometric, because x has a batch dim"
    )
    reason = "the edge weights are torch.int64 and x is torch.float64"
    assert_twins_agree(pair, lambda: (x, edge_index, counts), [x], reason)
    assert_twins_agree(pair, lambda: (x, edge_index), [x])
    assert str(lacuna_torch.report(pair[0])) == "the model: lacuna"


def test_attention_inputs_that_stay():
    pair = twins(pyg.GATConv(5, 4, edge_dim=2, fill_value=1.0))
    x, edge_index = leaf(NODES, 5), multigraph()
    edge_attr = leaf(edge_index.size(1), 2)

    assert_twins_agree(pair, lambda: ((x, x), edge_index), [x], "x is a pair")
    assert_twins_agree(pair, lambda: (x, edge_index, edge_attr), [x], "fill_value is not mean")
    torch.testing.assert_close(*(f(x, edge_index, return_attention_weights=True) for f in pair))


def test_a_lazy_layer_is_served_after_its_first_call():
    layer = lacuna_torch.accelerate(pyg.SAGEConv(-1, 4))
    x, edge_index = torch.randn(NODES, 5), multigraph()
    assert "lazy" in lacuna_torch.report(layer).unchanged[""]
    first = layer(x, edge_index)
    torch.testing.assert_close(layer(x, edge_index), first)
    assert lacuna_torch.report(layer).accelerated == [""]


def test_other_devices_stay():
    layer = lacuna_torch.accelerate(pyg.GraphConv(5, 4)).to("meta")
    assert layer(torch.randn(NODES, 5, device="meta"), multigraph().to("meta")).is_meta
    assert "meta" in lacuna_torch.report(layer).unchanged[""]


def test_a_traced_model_serves_other_graphs():
    ours, theirs = twins(pyg.SAGEConv(5, 4))
    x, other = leaf(NODES, 5), multigraph()
    traced = torch.jit.trace(ours, (x, multigraph()))
    torch.testing.assert_close(traced(x, other), theirs(x, other))


def test_an_explainer_gets_its_edge_mask():
    from torch_geometric.explain import Explainer, GNNExplainer

    config = {"mode": "regression", "task_level": "node", "return_type": "raw"}
    x, edge_index = torch.randn(NODES, 5).double(), multigraph()
    masks = []
    for model in twins(Network(pyg.SAGEConv)):
        torch.manual_seed(1)
        explainer = Explainer(model, GNNExplainer(3), "model", config, edge_mask_type="object")
        masks.append(explainer(x, edge_index, index=1).edge_mask)
    torch.testing.assert_close(*masks)
