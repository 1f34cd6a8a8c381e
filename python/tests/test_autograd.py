"""Derivatives of every kind, and what PyTorch's autograd guards against."""

import contextlib

import lacuna_torch
import pytest
import torch
import torch_geometric.nn as pyg
from graphs import NODES, assert_same_with_gradients, leaf, multigraph
from lacuna_torch import Pattern, _core
from models import LAYERS, Network, assert_twins_agree, gin, twins
from torch.utils.checkpoint import checkpoint


@pytest.mark.parametrize("layer", LAYERS)
def test_second_derivatives_and_forward_mode(layer):
    ours, _ = twins(layer(3, 2))
    names, edge_index = [name for name, _ in ours.named_parameters()], multigraph()

    def function(x, *parameters):
        by_name = dict(zip(names, parameters, strict=True))
        return torch.func.functional_call(ours, by_name, (x, edge_index))

    inputs = leaf(NODES, 3), *ours.parameters()
    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, inputs, check_fwd_over_rev=True, fast_mode=True)
    assert lacuna_torch.report(ours).accelerated == [""]


@pytest.mark.parametrize("layer", [pyg.GCNConv, pyg.GATv2Conv])
@pytest.mark.parametrize(
    "transform", [torch.func.grad, torch.func.jacrev, torch.func.jacfwd, torch.func.hessian]
)
def test_function_transforms(layer, transform):
    x, edge_index = leaf(NODES, 3), multigraph()
    ours, theirs = twins(layer(3, 2))
    results = [
        transform(lambda x, edges, f=f: f(x, edges).sin().sum())(x, edge_index)
        for f in (ours, theirs)
    ]
    torch.testing.assert_close(*results)
    assert lacuna_torch.report(ours).accelerated == [""]


def test_vmap_and_its_gradient():
    ours, theirs = twins(pyg.SAGEConv(3, 2))
    x, edge_index = leaf(4, NODES, 3), multigraph()
    batched = torch.vmap(ours, (0, None))(x, edge_index)
    assert_same_with_gradients(batched, theirs(x, edge_index), [x])


def test_a_write_before_backward_raises():
    pattern = Pattern(multigraph(), NODES)
    x, values = torch.randn(NODES, 3), torch.randn(pattern.num_edges, requires_grad=True)
    result = pattern.spmm(x, values)
    x.mul_(10)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


@pytest.mark.parametrize(("layer", "trains"), [*((layer, False) for layer in LAYERS), (gin, True)])
def test_a_residual_may_be_added_in_place(layer, trains):
    x, edge_index = leaf(NODES, 3), multigraph()
    results = [x * 1, x * 1]
    for result, twin in zip(results, twins(layer(3, 3).requires_grad_(trains)), strict=True):
        result += twin(result, edge_index)
    assert_same_with_gradients(*results, [x])


def test_a_result_may_be_written_in_place():
    pattern = Pattern(multigraph(), NODES)
    values = leaf(pattern.num_edges)
    assert_same_with_gradients(
        pattern.softmax(values).mul_(3), pattern.softmax(values) * 3, [values]
    )


def test_backward_twice_and_for_some_inputs():
    ours, theirs = twins(pyg.GATConv(5, 4))
    x, edge_index = leaf(NODES, 5), multigraph()
    losses = [f(x, edge_index).square().sum() for f in (ours, theirs)]
    for inputs in ([ours.att_src, theirs.att_src], [x, x], [x, x]):
        grads = [
            torch.autograd.grad(loss, wanted, retain_graph=True)
            for loss, wanted in zip(losses, inputs, strict=True)
        ]
        torch.testing.assert_close(*grads)


@pytest.mark.parametrize("saving", ["copies", "checkpoint", "reentrant checkpoint"])
def test_other_ways_of_saving_keep_the_dropout(saving):
    model, _ = twins(Network(pyg.GATConv, dropout=0.5))
    x, edge_index = leaf(NODES, 5), multigraph()
    copies = torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda saved: saved)
    torch.manual_seed(1)
    (expected,) = torch.autograd.grad(model(x, edge_index).square().sum(), x)

    torch.manual_seed(1)
    with copies if saving == "copies" else contextlib.nullcontext():
        result = (
            model(x, edge_index)
            if saving == "copies"
            else checkpoint(model, x, edge_index, use_reentrant=saving != "checkpoint")
        )
    result.square().sum().backward()
    torch.testing.assert_close(x.grad, expected)


def test_memory_goes_with_the_graph():
    model, _ = twins(Network(pyg.GATv2Conv))
    x, edge_index = leaf(NODES, 5), multigraph()

    def bytes_after(step):
        kept = step()
        model.zero_grad()
        x.grad = None
        return _core.allocated_bytes(), kept

    def train():
        loss = model(x, edge_index).sum()
        loss.backward()
        return loss

    at_rest, _ = bytes_after(train)
    assert bytes_after(lambda: model(x, edge_index))[0] > at_rest
    assert bytes_after(lambda: None)[0] == at_rest
    assert bytes_after(train)[0] == at_rest


@pytest.mark.parametrize("layer", LAYERS)
def test_autocast(layer):
    ours, theirs = twins(torch.nn.ModuleList([torch.nn.Linear(5, 5), layer(5, 4)]))
    x, edge_index = torch.randn(NODES, 5), multigraph()
    expected = theirs[1](theirs[0](x.double()), edge_index)
    ours.float()
    with torch.autocast("cpu"):
        result = ours[1](ours[0](x), edge_index)
    for output in (result, expected):
        output.sum().backward()

    assert lacuna_torch.report(ours).accelerated == ["1"]
    # bfloat16 keeps 8 bits of each term.
    for found, wanted in ((result, expected), (ours[0].weight.grad, theirs[0].weight.grad)):
        assert (found - wanted).abs().max() < wanted.abs().max() / 32


def test_frozen_parameters_get_no_gradient():
    pair = twins(pyg.GraphConv(5, 4))
    x, edge_index = leaf(NODES, 5), multigraph()
    assert_twins_agree(pair, lambda: (x, edge_index), [x])
    pair[0].lin_rel.requires_grad_(False)
    pair[0](x.detach(), edge_index).sum().backward()
    assert [p.grad is None for p in pair[0].parameters()] == [True, True, False]
