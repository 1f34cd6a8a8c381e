"""The workloads of bench/sparse.cpp, each as a function of the ops that a peer supplies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from matrix import Matrix, Op, with_derivative
from timing import Step
from torch import Tensor, nn

WIDTHS = 16, 64, 128
FEATURES, CLASSES, HEADS, HEAD_WIDTH, ATTENTION_WIDTH = 128, 40, 8, 8, 64
# The seeds' fanout comes first.
SEEDS, FANOUTS = 1024, [25, 10]

# Makes the product of a matrix, with its own values, and features of one width.
FixedProduct = Callable[[Matrix, int], Op]


@dataclass(frozen=True)
class Case:
    """One formulation of a workload. `prepare` builds the step, outside the timing."""

    # Without the name of the input, which comes before it.
    workload: str
    formulation: str
    prepare: Callable[[], Step]
    # The step in plain ops. After the same seed, both must return the same.
    reference: Callable[[], Step] | None = None
    # Set if it is not the library that the process times.
    library: str | None = None


def with_backward(op: Op, *inputs: Tensor) -> Step:
    """One forward pass and the gradients of all inputs, for a cotangent made once."""
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    cotangent: list[Tensor] = []

    def step() -> tuple[Tensor, ...]:
        out = op(*leaves)
        if not cotangent:
            cotangent.append(out.detach().clone())
        return out, *torch.autograd.grad(out, leaves, cotangent)

    return step


def checked(
    workload: str, formulation: str, op: Op, reference: Op, inputs: Callable[[], Sequence[Tensor]]
) -> Case:
    def prepare(function: Op) -> Step:
        bind = with_backward if workload.endswith("bwd") else partial
        step: Step = bind(function, *inputs())
        return step

    return Case(workload, formulation, partial(prepare, op), partial(prepare, reference))


def spmm(a: Matrix, k: int, formulation: str, product: FixedProduct) -> Case:
    return Case(
        f"spmm k={k} fwd",
        formulation,
        lambda: partial(product(a, k), a.randn(a.width, k)),
        lambda: partial(a.edge_spmm, a.values, a.randn(a.width, k)),
    )


def spmm_with_backward(a: Matrix, k: int, formulation: str, op: Op) -> Case:
    name = f"spmm k={k} fwd+bwd"
    return checked(name, formulation, op, a.edge_spmm, lambda: (a.values, a.randn(a.width, k)))


def sddmm(a: Matrix, k: int, formulation: str, op: Op) -> Case:
    name = f"sddmm k={k} fwd"
    return checked(name, formulation, op, a.edge_sddmm, lambda: a.randn(2, a.height, k).unbind())


def softmax(a: Matrix, dim: int, formulation: str, op: Op, log: bool = False) -> Case:
    name = f"{'log_' * log}softmax dim={dim} fwd+bwd"
    sparse_op = torch.sparse.log_softmax if log else torch.sparse.softmax

    def reference(values: Tensor) -> Tensor:
        return sparse_op(torch.sparse_coo_tensor(a.coo.indices(), values), dim).coalesce().values()

    return checked(name, formulation, op, reference, lambda: [a.values])


def attention(a: Matrix, formulation: str, scores: Op, normalise: Op, mix: Op) -> Case:
    def attend(sddmm: Op, softmax: Op, spmm: Op, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return spmm(softmax(sddmm(q, k) / ATTENTION_WIDTH**0.5), v)

    return checked(
        f"attention k={ATTENTION_WIDTH} fwd+bwd",
        formulation,
        partial(attend, scores, normalise, mix),
        partial(attend, a.edge_sddmm, a.edge_softmax, a.edge_spmm),
        lambda: [a.randn(a.height, ATTENTION_WIDTH) for _ in "qkv"],
    )


def adam_step(model: nn.Module, forward: Callable[[], Tensor], labels: Tensor) -> Step:
    # Earlier versions fuse only on a GPU.
    fused = torch.__version__ >= "2.4"
    optimizer = torch.optim.Adam(model.to(labels.device).parameters(), fused=fused)

    def step() -> None:
        optimizer.zero_grad()
        F.cross_entropy(forward(), labels).backward()
        optimizer.step()

    return step


def network_step(
    a: Matrix, layers: Sequence[nn.Module], apply: Callable[[nn.Module, Tensor], Tensor]
) -> Step:
    """A step of Adam on two layers, each called through `apply`."""
    x = a.randn(a.height, FEATURES)
    labels = torch.randint(CLASSES, (a.height,), device=x.device)
    first, second = layers
    return adam_step(nn.ModuleList(layers), lambda: apply(second, apply(first, x).relu()), labels)


def gcn_by_hand(a: Matrix, formulation: str, product: FixedProduct) -> Case:
    """Its first layer aggregates first, as lacuna's does, which saves a product in backward."""

    def prepare() -> Step:
        first, second = nn.Linear(FEATURES, FEATURES), nn.Linear(FEATURES, CLASSES)
        wide, back = product(a, FEATURES), product(a.transposed, CLASSES)
        narrow = with_derivative(product(a, CLASSES), lambda grad, _: (back(grad),))

        def apply(layer: nn.Module, h: Tensor) -> Tensor:
            if layer is first:
                return first(wide(h))
            return narrow(F.linear(h, second.weight)) + second.bias

        return network_step(a, [first, second], apply)

    return Case("gcn step", formulation, prepare)


def sampling(a: Matrix, formulation: str, sample: Callable[[Tensor], object]) -> Case:
    seeds = torch.arange(SEEDS) * (a.height // SEEDS)
    return Case("neighbour sample", formulation, lambda: partial(sample, seeds))
