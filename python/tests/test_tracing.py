"""Tracers that cannot see into lacuna get PyTorch Geometric's layer, or an error."""

import pytest
import torch
import torch_geometric.nn as pyg
from graphs import NODES, multigraph
from lacuna_torch import Pattern, sparse
from models import twins
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

pytestmark = pytest.mark.usefixtures("fresh_compiler")


def compiled(function):
    return torch.compile(function, backend="aot_eager")


def with_duals(function, x, tangent):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, tangent))).tangent


# Each takes a function and two inputs.
TRACERS = {
    "make_fx": lambda f, x, y: make_fx(lambda x: f(x))(x)(y),
    "linearize": lambda f, x, y: torch.func.linearize(f, x)[1](y),
    "compiled jvp": lambda f, x, y: compiled(lambda: torch.func.jvp(f, (x,), (y,))[1])(),
    "compiled duals": lambda f, x, y: compiled(lambda: with_duals(f, x, y))(),
    "compiled grad": lambda f, x, _: compiled(torch.func.grad(lambda x: f(x).sin().sum()))(x),
    "compiled vmap": lambda f, x, y: compiled(torch.vmap(f))(torch.stack([x, y])),
}


@pytest.mark.parametrize("tracer", TRACERS)
def test_layers_give_the_same_results(tracer):
    edge_index, inputs = multigraph(), torch.randn(2, NODES, 3).double()
    layers = twins(pyg.SAGEConv(3, 2))
    torch.testing.assert_close(
        *(TRACERS[tracer](lambda x, f=f: f(x, edge_index), *inputs) for f in layers)
    )


@pytest.mark.parametrize("tracer", ["make_fx", "linearize"])
def test_ops_raise_when_traced(tracer):
    pattern, matrix = Pattern(multigraph(), NODES), torch.eye(NODES).to_sparse()
    for op in pattern.spmm, lambda x: sparse.mm(matrix, x):
        with pytest.raises(NotImplementedError, match="is tracing"):
            TRACERS[tracer](op, *torch.randn(2, NODES, 3))


@pytest.mark.parametrize("tracer", ["compiled jvp", "compiled duals"])
def test_compiled_forward_mode_of_an_op_runs_eagerly(tracer):
    pattern, (x, tangent) = Pattern(multigraph(), NODES), torch.randn(2, NODES, 3)
    torch.testing.assert_close(TRACERS[tracer](pattern.spmm, x, tangent), pattern.spmm(tangent))
