"""Layers of PyTorch Geometric, and their accelerated twins."""

import copy

import lacuna_torch
import torch
import torch_geometric.nn as pyg
from graphs import assert_same_with_gradients


def gin(in_channels, out_channels, **options):
    return pyg.GINConv(torch.nn.Linear(in_channels, out_channels), **options)


CONVOLUTIONS = [pyg.GCNConv, pyg.SAGEConv, pyg.GraphConv, gin]
ATTENTION = [pyg.GATConv, pyg.GATv2Conv, pyg.TransformerConv]
LAYERS = CONVOLUTIONS + ATTENTION


def twins(layer):
    """In float64, with parameters that are not zero."""
    theirs = layer.double()
    for parameter in theirs.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return lacuna_torch.accelerate(copy.deepcopy(theirs)), theirs


def assert_twins_agree(pair, arguments, leaves, reason=None, **options):
    ours, theirs = pair
    assert_same_with_gradients(
        ours(*arguments(), **options),
        theirs(*arguments(), **options),
        [*leaves, *ours.parameters()],
        [*leaves, *theirs.parameters()],
    )
    assert list(lacuna_torch.report(ours).unchanged.values()) == ([reason] if reason else [])


class Network(torch.nn.Module):
    def __init__(self, layer, **options):
        super().__init__()
        self.first = layer(5, 8, **options)
        self.second = layer(8, 3, **options)

    def forward(self, x, edge_index):
        return self.second(self.first(x, edge_index).relu_(), edge_index)
