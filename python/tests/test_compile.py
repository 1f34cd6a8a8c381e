"""`torch.compile`, and the custom ops behind it."""

import lacuna_torch
import pytest
import torch
import torch_geometric.nn as pyg
from graphs import NODES, assert_same_with_gradients, leaf, multigraph
from lacuna_torch import Pattern, sparse
from models import LAYERS, Network, assert_twins_agree, twins

pytestmark = pytest.mark.usefixtures("fresh_compiler")


@pytest.mark.parametrize(
    ("layer", "backend"), [*((layer, "aot_eager") for layer in LAYERS), (pyg.GATConv, "inductor")]
)
def test_one_compilation_serves_every_graph(layer, backend):
    ours, theirs = twins(Network(layer))
    compiled = torch.compile(ours, fullgraph=True, dynamic=True, backend=backend)
    for step, nodes in enumerate([NODES, NODES, 30, 17]):
        inputs = leaf(nodes, 5), multigraph(nodes, nodes, 3 * nodes)
        with torch.compiler.set_stance("fail_on_recompile" if step > 0 else "default"):
            assert_twins_agree((compiled, theirs), lambda inputs=inputs: inputs, inputs[:1])


@pytest.mark.parametrize("layer", [pyg.GCNConv, pyg.SAGEConv, pyg.GATConv])
def test_an_adjacency_breaks_the_graph_but_works(layer):
    ours, theirs = twins(layer(5, 4))
    inputs = leaf(NODES, 5), torch.randn(NODES, NODES).double().relu().to_sparse_csr()
    compiled = torch.compile(ours, backend="aot_eager")
    assert_twins_agree((compiled, theirs), lambda: inputs, inputs[:1])


def test_sparse_tensors_break_the_graph_but_work():
    def function(a, x):
        return sparse.mm(sparse.softmax(a, 1), x.sin()).cos()

    inputs = torch.randn(NODES, NODES).double().relu().to_sparse().requires_grad_(), leaf(NODES, 3)
    compiled = torch.compile(function, backend="aot_eager")
    assert_same_with_gradients(compiled(*inputs), function(*inputs), inputs)


def test_compiled_code_calls_lacuna():
    targets = []

    def backend(graph, _):
        targets.extend(str(node.target) for node in graph.graph.nodes)
        return graph

    model = lacuna_torch.accelerate(Network(pyg.GCNConv))
    torch.compile(model, fullgraph=True, backend=backend)(torch.randn(NODES, 5), multigraph())
    assert targets.count("lacuna.forward.default") == 2


def every_op(pattern, x):
    scores = pattern.sddmm(x, x)
    mixed = pattern.spmm(x, pattern.softmax(scores)) + pattern.attention(x, x, x, scores)
    messages = pattern.gather(mixed, "source") * pattern.log_softmax(scores).unsqueeze(1)
    return pattern.segment_mean(messages) + pattern.spmm(x, reduce="max")


def test_patterns_as_arguments():
    compiled = torch.compile(every_op, fullgraph=True, backend="aot_eager")
    for step, nodes in enumerate([NODES, 30, 17, 20]):
        pattern, x = Pattern(multigraph(nodes, nodes, 3 * nodes), nodes), leaf(nodes, 3)
        with torch.compiler.set_stance("fail_on_recompile" if step > 1 else "default"):
            assert_same_with_gradients(compiled(pattern, x), every_op(pattern, x), [x])


def test_a_pattern_made_in_compiled_code():
    def function(edge_index, x):
        return every_op(Pattern(edge_index, x.size(0)), x)

    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    inputs = multigraph(), leaf(NODES, 3)
    assert_same_with_gradients(compiled(*inputs), function(*inputs), inputs[1:])


def test_compiled_dropout_has_its_own_gradient():
    pattern, key = Pattern(multigraph(), NODES), torch.randn(NODES, 3).double()
    attend = torch.compile(
        lambda value: pattern.attention(key, key, value, dropout=0.5),
        fullgraph=True,
        backend="aot_eager",
    )
    value = leaf(NODES, 3)
    result = attend(value)
    # The result is linear in the value, so this holds only if both passes drop the same weights.
    torch.testing.assert_close(
        (torch.autograd.grad(result.sum(), value)[0] * value).sum(), result.sum()
    )
    assert not torch.equal(attend(value), result)


def test_opcheck():
    edge_index = multigraph()
    inputs = [leaf(NODES, 3), leaf(edge_index.size(1))]
    call = [True, True], [edge_index], "edge_index", [NODES, NODES], "Pattern.spmm", "sum"
    call += "x values", []
    torch.library.opcheck(torch.ops.lacuna.forward, ([NODES, 3], inputs, *call))
    constants = [tensor.detach() for tensor in inputs]
    token = torch.zeros(1, dtype=torch.int64)
    torch.library.opcheck(torch.ops.lacuna.backward, (constants[0] * 2, token, constants, *call))
