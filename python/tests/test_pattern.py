"""The ops of `Pattern` against PyTorch's indexing."""

import copy
import pickle

import pytest
import torch
from graphs import assert_same_with_gradients, leaf, multigraph
from lacuna_torch import Pattern
from torch.autograd import gradcheck, gradgradcheck

SIZE = SOURCES, TARGETS = 9, 6
ROW = {"source": 0, "target": 1}


@pytest.fixture(params=["multigraph", "sorted", "empty"])
def edge_index(request):
    edges = multigraph(*SIZE, 20)
    if request.param == "sorted":
        return edges.flip(0).unique(dim=1).flip(0)
    return edges if request.param == "multigraph" else edges[:, :0]


def reduced(values, index, count, reduce):
    index = index.view(-1, *[1] * (values.dim() - 1)).expand_as(values)
    start = values.new_zeros(count, *values.shape[1:])
    name = {"max": "amax", "min": "amin"}.get(reduce, reduce)
    return start.scatter_reduce(0, index, values, name, include_self=False)


def softmax(values, index, count):
    return values.exp() / reduced(values.exp(), index, count, "sum")[index]


def check(ours, theirs, *inputs):
    assert_same_with_gradients(ours(*inputs), theirs(*inputs), inputs)
    if all(tensor.numel() > 0 for tensor in inputs) and ours(*inputs).numel() > 0:
        assert gradcheck(ours, inputs, check_forward_ad=True, fast_mode=True)
        assert gradgradcheck(ours, inputs, check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize("sizes", [(), (4,), (2, 3)])
@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "min"])
def test_spmm(edge_index, reduce, sizes):
    pattern, (source, target) = Pattern(edge_index, SIZE), edge_index

    def theirs(x, values=None):
        messages = x[source] if values is None else torch.einsum("e...,e->e...", x[source], values)
        return reduced(messages, target, TARGETS, reduce)

    def ours(x, values=None):
        return pattern.spmm(x, values, reduce)

    check(ours, theirs, leaf(SOURCES, *sizes))
    check(ours, theirs, leaf(SOURCES, *sizes), leaf(len(source)))


def test_spmm_by_heads(edge_index):
    source, target = edge_index
    check(
        Pattern(edge_index, SIZE).spmm,
        lambda x, values: reduced(x[source] * values[..., None], target, TARGETS, "sum"),
        leaf(SOURCES, 2, 3),
        leaf(len(source), 2),
    )


@pytest.mark.parametrize("sizes", [(4,), (2, 3)])
def test_sddmm(edge_index, sizes):
    source, target = edge_index
    check(
        Pattern(edge_index, SIZE).sddmm,
        lambda x, y: (x[target] * y[source]).sum(-1),
        leaf(TARGETS, *sizes),
        leaf(SOURCES, *sizes),
    )


@pytest.mark.parametrize("sizes", [(), (2, 3)])
@pytest.mark.parametrize("by", ROW)
def test_ops_on_values(edge_index, by, sizes):
    pattern, index, count = Pattern(edge_index, SIZE), edge_index[ROW[by]], SIZE[ROW[by]]
    values = leaf(len(index), *sizes)
    check(lambda v: pattern.softmax(v, by), lambda v: softmax(v, index, count), values)
    check(lambda v: pattern.log_softmax(v, by), lambda v: softmax(v, index, count).log(), values)
    check(lambda x: pattern.gather(x, by), lambda x: x[index], leaf(count, *sizes))
    for name in ("sum", "mean", "max", "min"):
        check(
            lambda v, name=name: getattr(pattern, "segment_" + name)(v, by),
            lambda v, name=name: reduced(v, index, count, name),
            values,
        )


@pytest.mark.parametrize(("heads", "bias_heads"), [((), None), ((), ()), ((2,), ()), ((2,), (2,))])
@pytest.mark.parametrize("scale", [None, 0.3])
def test_attention(edge_index, heads, bias_heads, scale):
    pattern, (source, target) = Pattern(edge_index, SIZE), edge_index

    def theirs(query, key, value, bias=None):
        scores = (query[target] * key[source]).sum(-1) * (scale or 0.5)
        if bias is not None:
            scores = scores + (bias if bias.dim() == scores.dim() else bias[:, None])
        weights = softmax(scores, target, TARGETS)
        return reduced(weights[..., None] * value[source], target, TARGETS, "sum")

    inputs = [leaf(TARGETS, *heads, 4), leaf(SOURCES, *heads, 4), leaf(SOURCES, *heads, 3)]
    if bias_heads is not None:
        inputs.append(leaf(len(source), *bias_heads))
    check(lambda *tensors: pattern.attention(*tensors, scale=scale), theirs, *inputs)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_narrow_floats_sum_in_float32(dtype):
    star = Pattern(torch.zeros(2, 4096, dtype=torch.int64), 1)
    result = star.spmm(torch.ones(1, 2, dtype=dtype))
    assert result.dtype == dtype
    assert result.tolist() == [[4096, 4096]]


def test_a_pattern_is_a_snapshot_that_copies():
    edge_index, x = multigraph(*SIZE), torch.randn(SOURCES, 3)
    pattern = Pattern(edge_index, SIZE)
    expected = reduced(x[edge_index[0]], edge_index[1], TARGETS, "sum")
    edge_index.zero_()
    for each in (pattern, copy.deepcopy(pattern), pickle.loads(pickle.dumps(pattern))):
        assert (each.size, each.num_edges) == (SIZE, 47)
        torch.testing.assert_close(each.spmm(x), expected)
