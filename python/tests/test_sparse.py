"""`lacuna_torch.sparse` against dense PyTorch."""

import pytest
import torch
from graphs import leaf
from lacuna_torch import sparse

LAYOUTS = [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc]


def masked(*sizes):
    return torch.randn(*sizes, dtype=torch.float64) * (torch.rand(*sizes) < 0.4)


def dense_softmax(dense, dim):
    weights = dense.exp() * (dense != 0)
    return weights / weights.sum(dim, keepdim=True).clamp_min(1e-100)


def check(ours, theirs, dense, layout, *others):
    """The gradient must have the layout and the entries of the operand."""
    a = dense.to_sparse(layout=layout).requires_grad_()
    dense = dense.clone().requires_grad_()
    result, expected = ours(a, *others), theirs(dense, *others)
    result = result if result.layout == torch.strided else sparse.to_dense(result)
    torch.testing.assert_close(result, expected)
    weights = torch.randn_like(expected)
    grad, *grads = torch.autograd.grad(result, [a, *others], weights)
    wanted, *expected_grads = torch.autograd.grad(expected, [dense, *others], weights)
    assert (grad.layout, grad._nnz()) == (layout, a._nnz())
    torch.testing.assert_close(grad.to_dense(), wanted * (dense != 0))
    torch.testing.assert_close(grads, expected_grads)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_products(layout):
    a, b = masked(6, 7), masked(7, 5)
    check(sparse.mm, torch.mm, a, layout, leaf(7, 3))
    check(lambda a, x: sparse.mm(x, a), lambda a, x: x @ a, a, layout, leaf(3, 6))
    check(lambda a: sparse.mm(a, b.to_sparse(layout=layout)), lambda a: a @ b, a, layout)
    check(lambda b: sparse.mm(a.to_sparse(), b), lambda b: a @ b, b, layout)
    counts = (a != 0).sum(1, keepdim=True).clamp_min(1)
    check(lambda *o: sparse.mm(*o, "mean"), lambda a, x: a @ x / counts, a, layout, leaf(7, 3))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("keepdim", [False, True])
@pytest.mark.parametrize("dim", [None, 0, -1, (0, 1)])
def test_sum(layout, dim, keepdim):
    check(
        lambda a: sparse.sum(a, dim, keepdim), lambda a: a.sum(dim, keepdim), masked(6, 7), layout
    )


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dim", [0, 1])
def test_softmax(layout, dim):
    a = masked(6, 7)
    assert sparse.softmax(a.to_sparse(layout=layout), dim).layout == layout
    check(lambda a: sparse.softmax(a, dim), lambda a: dense_softmax(a, dim), a, layout)
    check(
        lambda a: sparse.log_softmax(a, dim),
        lambda a: dense_softmax(a, dim).where(a != 0, 1).log(),
        a,
        layout,
    )
    check(
        lambda a, x: sparse.mm(sparse.softmax(a, dim), x),
        lambda a, x: dense_softmax(a, dim) @ x,
        a,
        layout,
        leaf(7, 2),
    )


def test_more_dims():
    a = masked(4, 5, 6)
    check(lambda a: sparse.sum(a, 1), lambda a: a.sum(1), a, torch.sparse_coo)
    check(lambda a: sparse.softmax(a, 2), lambda a: dense_softmax(a, 2), a, torch.sparse_coo)
    torch.testing.assert_close(sparse.sum(a.to_sparse(2), (0, 2)).to_dense(), a.sum((0, 2)))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("solve", [sparse.spsolve, sparse.cg, sparse.bicgstab])
def test_solvers(layout, solve):
    a = masked(8, 8)
    check(solve, torch.linalg.solve, a + a.t() + 20 * torch.eye(8), layout, leaf(8, 2))


def test_duplicates_count_as_their_sum_and_reach_their_values():
    values = leaf(3)
    a = torch.sparse_coo_tensor([[0, 0, 0], [1, 0, 1]], values, (1, 2), check_invariants=True)
    result = sparse.to_dense(sparse.softmax(a, 1))[0, 0]
    expected = torch.sigmoid(values[1] - values[0] - values[2])
    torch.testing.assert_close(result, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y, values) for y in (result, expected)))


def test_columns_need_not_be_sorted():
    a = torch.sparse_csr_tensor([0, 2, 3], [1, 0, 1], [1.0, 2.0, 3.0], check_invariants=False)
    assert sparse.mm(a, torch.tensor([[10.0], [1.0]])).tolist() == [[21], [3]]
    torch.testing.assert_close(sparse.softmax(a, 1).values()[:2], torch.tensor([1.0, 2]).softmax(0))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_result_takes_any_gradient(layout):
    dense = masked(6, 7).requires_grad_()
    a = dense.detach().to_sparse(layout=layout).requires_grad_()
    weights = masked(6, 7)
    (expected,) = torch.autograd.grad(dense_softmax(dense, 1), dense, weights)
    (grad,) = torch.autograd.grad(sparse.softmax(a, 1), a, weights.to_sparse(layout=layout))
    torch.testing.assert_close(grad.to_dense(), expected)
    (grad,) = torch.autograd.grad(sparse.softmax(a, 1).to_dense(), a, weights)
    torch.testing.assert_close(grad.to_dense(), expected)


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr])
def test_cost_follows_the_entries(layout):
    n = 1_000_000
    a = torch.sparse_coo_tensor([[0, 0], [1, n - 1]], [0.0, 0.0], (n, n), check_invariants=True)
    a = a.coalesce().to_sparse(layout=layout).requires_grad_()
    x = torch.zeros(n, 1)
    x[1] = 1
    sparse.mm(sparse.softmax(a, 1), x).sum().backward()
    grad = a.grad.coalesce() if layout == torch.sparse_coo else a.grad
    assert grad.values().tolist() == [0.25, -0.25]
