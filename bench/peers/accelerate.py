"""Times a training step of PyTorch Geometric's layers with and without `lacuna_torch.accelerate`.

It prints a table in Markdown. Run it with the Python of build/python-venv.
"""

import argparse
import copy
import itertools
import math
import subprocess
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import lacuna_torch
import scipy.io
import torch
import torch_geometric.nn as pyg
from report import figure
from time_peer import load_matrix
from timing import Step, median_ms
from torch import Tensor, nn
from torch_geometric.utils import to_torch_csr_tensor
from workloads import CLASSES, FEATURES, HEAD_WIDTH, HEADS, adam_step

ROOT = Path(__file__).resolve().parent.parent.parent


def layers_of(model: str, features: int, is_fixed: bool) -> list[nn.Module]:
    """On a fixed graph, those that bench/sparse.cpp has too are the same as there."""
    if model in ("gat", "gatv2", "transformer"):
        attention = {
            "gat": partial(pyg.GATConv, add_self_loops=not is_fixed),
            "gatv2": pyg.GATv2Conv,
            "transformer": pyg.TransformerConv,
        }[model]
        return [attention(features, HEAD_WIDTH, HEADS), attention(HEADS * HEAD_WIDTH, CLASSES)]
    convolution = {
        # A fixed graph is normalised once beforehand.
        "gcn": partial(pyg.GCNConv, normalize=not is_fixed),
        "sage": pyg.SAGEConv,
        "graphconv": pyg.GraphConv,
        "gin": lambda width, out: pyg.GINConv(nn.Linear(width, out)),
    }[model]
    return [convolution(features, FEATURES), convolution(FEATURES, CLASSES)]


def step_of(model: nn.ModuleList, x: Tensor, next_graph: Callable[[], Tensor]) -> Step:
    def forward() -> Tensor:
        graph = next_graph()
        return model[1](model[0](x, graph).relu(), graph)

    return adam_step(model, forward, torch.randint(CLASSES, (len(x),)))


def graph_forms(edge_index: Tensor, nodes: int, is_fixed: bool) -> dict[str, Callable[[], Tensor]]:
    """What gives each step its graph. A new one is another order of the edges, in new memory."""

    def to_csr(edges: Tensor) -> Tensor:
        return to_torch_csr_tensor(edges.flip(0), size=nodes)

    orders = [edge_index[:, torch.randperm(edge_index.size(1))] for _ in range(2)]
    if is_fixed:
        adjacency = to_csr(edge_index)
        return {"CSR": lambda: adjacency, "edge list": lambda: orders[0]}
    turns = itertools.cycle(orders)
    return {"CSR": lambda: to_csr(next(turns)), "edge list": lambda: next(turns).clone()}


def cpp_ms(program: Path, workload: str) -> float | None:
    flags = ["--tsv", "--benchmark_min_time=0.3", f"--benchmark_filter=^{workload}/"]
    fields = subprocess.check_output([program, *flags], stderr=subprocess.DEVNULL, text=True).split(
        "\t"
    )
    return float(fields[2]) if len(fields) == 3 else None


def row(name: str, model: str, x: Tensor, edges: Tensor, is_fixed: bool, program: Path) -> str:
    theirs = nn.ModuleList(layers_of(model, x.size(1), is_fixed))
    forms = graph_forms(edges, len(x), is_fixed)
    ours = step_of(lacuna_torch.accelerate(copy.deepcopy(theirs)), x, forms["edge list"])
    our_ms, peer_ms, peer_form = median_ms(ours), math.inf, ""
    for form, next_graph in forms.items():
        ms = median_ms(step_of(theirs, x, next_graph), best_ms=peer_ms)
        peer_ms, peer_form = min((peer_ms, peer_form), (ms, form))
    our_ms = min(our_ms, median_ms(ours))
    cpp = cpp_ms(program, f"{name} {model} step") if is_fixed else None
    cells = [name + ", new each step" * (not is_fixed), type(theirs[0]).__name__]
    cells += [figure(our_ms, 3), figure(peer_ms, 3), peer_form, figure(peer_ms / our_ms)]
    return f"| {' | '.join([*cells, figure(our_ms / cpp, 3) if cpp else ''])} |"


def main() -> None:
    models = ["gcn", "sage", "graphconv", "gin", "gat", "gatv2", "transformer"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=models, default=models)
    parser.add_argument("--graphs", nargs="*", default=["small", "large"])
    parser.add_argument("--new", nargs="*", default=["small"], help="graphs to renew in each step")
    parser.add_argument("--planetoid", type=Path, help="a folder as examples/planetoid.py makes it")
    parser.add_argument("--program", type=Path, default=ROOT / "build/dev/bench/lacuna_bench")
    options = parser.parse_args()
    warnings.filterwarnings("ignore")

    cases = []
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([options.program, "--save-inputs", folder], check=True)
        for names, is_fixed in (options.graphs, True), (options.new, False):
            for name in names:
                a = load_matrix(Path(folder), name)
                cases.append((name, a.randn(a.height, FEATURES), a.coo.indices().flip(0), is_fixed))
    if options.planetoid:
        x, adjacency = (
            torch.from_numpy(scipy.io.mmread(options.planetoid / name).toarray()).float()
            for name in ("features.mtx", "adjacency.mtx")
        )
        cases.append((options.planetoid.name, x, adjacency.nonzero().t(), True))

    print("| Graph | Layer | lacuna, ms | Peer, ms | Its faster form | Ratio | Time over C++'s |")
    print("|---|---|--:|--:|---|--:|--:|")
    for (name, x, edges, is_fixed), model in itertools.product(cases, options.models):
        print(row(name, model, x, edges, is_fixed, options.program), flush=True)


if __name__ == "__main__":
    main()
