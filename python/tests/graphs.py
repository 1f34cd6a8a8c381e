"""Inputs that the tests share."""

import torch

NODES = 12


def multigraph(sources=NODES, targets=NODES, edges=40):
    """Unsorted, with repeated edges, self loops and a last node without edges."""
    index = torch.stack([torch.randint(n - 1, (edges,)) for n in (sources, targets)])
    return torch.cat([index, torch.tensor([[1, 2], [1, 2]]), index[:, :5]], 1)


def without_repeated_loops(edge_index):
    """PyTorch Geometric's GCN gives each of them the gradient that only the last should get."""
    is_loop = edge_index[0] == edge_index[1]
    return torch.cat([edge_index[:, is_loop].unique(dim=1), edge_index[:, ~is_loop]], 1)


def leaf(*sizes):
    return torch.randn(*sizes, dtype=torch.float64, requires_grad=True)


def assert_same_with_gradients(ours, theirs, our_inputs, their_inputs=None):
    torch.testing.assert_close(ours, theirs, rtol=1e-10, atol=1e-10)
    weights = torch.randn_like(theirs)
    torch.testing.assert_close(
        torch.autograd.grad(ours, our_inputs, weights, allow_unused=True),
        torch.autograd.grad(theirs, their_inputs or our_inputs, weights, allow_unused=True),
        rtol=1e-10,
        atol=1e-10,
    )
