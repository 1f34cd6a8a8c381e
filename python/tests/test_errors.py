"""Bad input raises Python's matching exception, with the op and the argument."""

import lacuna_torch
import pytest
import torch
import torch_geometric.nn as pyg
from lacuna_torch import Pattern, sparse
from models import LAYERS

EDGES = torch.tensor([[0, 1, 2], [1, 0, 0]])
PATTERN = Pattern(EDGES, (3, 2))
X = torch.ones(3, 4)
MATRIX = torch.eye(3).to_sparse()


def unchecked_csr(offsets, columns):
    values = torch.ones(len(columns))
    return torch.sparse_csr_tensor(offsets, columns, values, (2, 2), check_invariants=False)


def without_memory():
    x = X.clone()
    x.untyped_storage().resize_(0)
    return x


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: Pattern(EDGES, 2),
            IndexError,
            r"Pattern: edge_index\[0, 2\] is 2, but there are 2",
        ),
        (lambda: Pattern(-EDGES, 3), IndexError, r"edge_index\[0, 1\] is -1"),
        (lambda: Pattern(EDGES.t(), 3), ValueError, r"Pattern: edge_index has sizes \[3, 2\]"),
        (lambda: Pattern(EDGES[0, 0], 3), ValueError, r"Pattern: edge_index has sizes \[\]"),
        (lambda: Pattern(EDGES.float(), 3), TypeError, "Pattern: edge_index"),
        (lambda: Pattern(EDGES.tolist(), 3), TypeError, "Pattern: edge_index is a list"),
        (lambda: Pattern(EDGES, -1), ValueError, "Pattern: sizes"),
        (lambda: Pattern(EDGES, 2**40), ValueError, "Pattern: "),
        (lambda: Pattern(EDGES, (1, 2, 3)), TypeError, "Pattern: size is"),
        (lambda: Pattern(EDGES, None), TypeError, "Pattern: size is"),
        (lambda: PATTERN.spmm(X[:2]), ValueError, "spmm: x .* 3 source nodes"),
        (lambda: PATTERN.spmm(X[0, 0]), ValueError, "spmm: x has sizes"),
        (lambda: PATTERN.spmm(None), TypeError, "spmm: x is a NoneType"),
        (lambda: PATTERN.spmm(X.long()), TypeError, "spmm: x"),
        (lambda: PATTERN.spmm(X.cfloat()), TypeError, "spmm: x is torch.complex64"),
        (lambda: PATTERN.spmm(X.to("meta")), ValueError, "spmm: x is on meta"),
        (lambda: PATTERN.spmm(X.to_sparse()), TypeError, "spmm: x is torch.sparse_coo"),
        (lambda: PATTERN.spmm(without_memory()), ValueError, "null"),
        (lambda: PATTERN.spmm(X, X[0]), ValueError, "spmm: values .* 3 edges"),
        (lambda: PATTERN.spmm(X, X), ValueError, "spmm: values has sizes"),
        (lambda: PATTERN.spmm(X, X[:, 0].double()), TypeError, "spmm: x .* values"),
        (lambda: PATTERN.spmm(X, reduce="prod"), ValueError, 'spmm: reduce is "prod"'),
        (lambda: PATTERN.spmm(X[:, :1].expand(3, 2**44)), MemoryError, "Out of memory"),
        (lambda: PATTERN.sddmm(X[:2, :3], X), ValueError, "sddmm: x_target has sizes"),
        (lambda: PATTERN.softmax(X, "row"), ValueError, 'softmax: by is "row"'),
        (lambda: PATTERN.softmax(X, 0), ValueError, 'softmax: by is "0"'),
        (lambda: PATTERN.gather(X), ValueError, "gather: x .* 2 target nodes"),
        (lambda: PATTERN.attention(X[:2], X, X[:, None]), ValueError, "attention: key has sizes"),
        (lambda: PATTERN.attention(X[:2], X, X, X), ValueError, "attention: bias has sizes"),
        (lambda: PATTERN.attention(X[:2], X, X, dropout=2), ValueError, "attention: dropout is 2"),
        (lambda: sparse.mm(MATRIX, X.t()), ValueError, "mm: cannot multiply"),
        (lambda: sparse.mm(MATRIX, X.double()), TypeError, "mm: "),
        (lambda: sparse.mm(X.t(), X), TypeError, "mm: both operands are dense"),
        (lambda: sparse.mm(torch.eye(3).to_sparse_bsr(1), X), TypeError, "to_sparse_coo"),
        (lambda: sparse.softmax(X, 0), TypeError, "softmax: input"),
        (lambda: sparse.softmax(MATRIX, 2), IndexError, "softmax: dim 2"),
        (lambda: sparse.sum(MATRIX, 5), IndexError, "sum: dim 5"),
        (lambda: sparse.spsolve(MATRIX * 0, X), ValueError, "spsolve: .*singular"),
        (lambda: sparse.to_dense(unchecked_csr([0, 3, 2], [0, 1])), ValueError, "offsets"),
        (lambda: sparse.to_dense(unchecked_csr([0, 1, 2], [0, 9])), IndexError, "is 9"),
        (lambda: sparse.to_dense(unchecked_csr([0, 2, 2], [1, 1])), ValueError, "repeats"),
        (lambda: lacuna_torch.accelerate(len), TypeError, "accelerate: model is a"),
    ],
)
def test_ops(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("make", LAYERS)
def test_layers(make):
    layer = lacuna_torch.accelerate(make(4, 2))
    name = type(layer).__name__
    cases = [
        (X, EDGES + 1, IndexError, r"edge_index\[0, 2\] is 3"),
        (X, EDGES.t(), ValueError, "edge_index has sizes"),
        (X, EDGES.float(), TypeError, "edge_index"),
        (X[:, 0], EDGES, ValueError, "x has sizes"),
        (X[:, :3], EDGES, ValueError, "x has sizes"),
        (X.double(), EDGES, TypeError, "x"),
    ]
    for x, edge_index, error, message in cases:
        with pytest.raises(error, match=f"{name}: {message}"):
            layer(x, edge_index)


def test_edge_values_of_the_wrong_sizes():
    with pytest.raises(ValueError, match=r"GCNConv: edge_weight .* 3 edges"):
        lacuna_torch.accelerate(pyg.GCNConv(4, 2))(X, EDGES, X[0])
    with pytest.raises(ValueError, match="GATv2Conv: edge_attr has sizes"):
        lacuna_torch.accelerate(pyg.GATv2Conv(4, 2, edge_dim=3))(X, EDGES, X)


def test_a_parameter_of_the_wrong_sizes():
    layer = lacuna_torch.accelerate(pyg.GATv2Conv(4, 2))
    layer.att = torch.nn.Parameter(torch.ones(1, 1, 1))
    with pytest.raises(ValueError, match="GATv2Conv: the parameter att has sizes"):
        layer(X, EDGES)
