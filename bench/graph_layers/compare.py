"""Compares the graph layers and the sampler with PyTorch Geometric on random multigraphs.

Each case has unsorted and repeated edges, self loops, isolated nodes and repeated seeds. It applies
one layer twice in float64, and compares the output and the gradient of every input and parameter.
"""

import argparse
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import torch_geometric
from safetensors.torch import load_file, save_file

LAYERS = ["GCNConv", "SAGEConv", "GATConv", "GATv2Conv", "TransformerConv"]
WIDTH = 6
TOLERANCE = 1e-9


def random_options(layer: str, dice: random.Random) -> dict[str, Any]:
    flags = {
        "GCNConv": ["improved", "normalize", "add_self_loops"],
        "SAGEConv": ["normalize", "root_weight", "project"],
        "GATConv": ["concat", "add_self_loops", "residual"],
        "GATv2Conv": ["concat", "add_self_loops", "residual", "share_weights"],
        "TransformerConv": ["concat", "root_weight", "beta"],
    }[layer]
    options: dict[str, Any] = {name: dice.random() < 0.6 for name in [*flags, "bias"]}
    options |= {"in_channels": WIDTH, "out_channels": WIDTH}
    if layer == "GCNConv":
        options["add_self_loops"] &= options["normalize"]
    elif layer == "SAGEConv":
        options["aggr"] = dice.choice(["mean", "sum", "max", "min"])
    else:
        options |= {"heads": dice.choice([1, 2, 3]), "edge_dim": dice.choice([None, 1, 4])}
        if options["concat"]:
            options["out_channels"] //= options["heads"]
    return options


def without_gradient_of_dropped_loops(edge_index: torch.Tensor, weights: torch.Tensor) -> None:
    """A GCN keeps a node's last self loop, but PyTorch gives its gradient to the others too."""
    seen = set()
    for edge, (source, target) in reversed(list(enumerate(edge_index.t().tolist()))):
        if source == target and source in seen:
            weights.grad[edge] = 0
        elif source == target:
            seen.add(source)


def make_case(seed: int, path: Path) -> tuple[str, dict[str, torch.Tensor]]:
    """Saves the inputs, and returns the layer's name and PyTorch Geometric's results."""
    dice = random.Random(seed)
    torch.manual_seed(seed)
    name = LAYERS[seed % len(LAYERS)]
    options = random_options(name, dice)
    layer = getattr(torch_geometric.nn, name)(**options).double()
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter, std=0.4)

    nodes = dice.choice([3, 8, 40, 300])
    edges = int(nodes * dice.choice([0, 0.5, 3, 12]))
    edge_index = torch.randint(nodes - 1, (2, edges))
    x = torch.randn(nodes, WIDTH, dtype=torch.float64, requires_grad=True)
    values = torch.ones(edges, dtype=torch.float64)
    if options.get("edge_dim"):
        values = torch.randn(edges, options["edge_dim"], dtype=torch.float64)
    elif name == "GCNConv":
        values = values.uniform_(0.2, 1)
    reads_values = name == "GCNConv" or options.get("edge_dim")
    arguments = (edge_index, values.requires_grad_()) if reads_values else (edge_index,)
    seeds = torch.randint(nodes, (dice.choice([1, nodes]),))

    output = layer(layer(x, *arguments).tanh(), *arguments).tanh()[seeds]
    direction = torch.randn_like(output)
    output.backward(direction)
    if name == "GCNConv" and options["add_self_loops"]:
        without_gradient_of_dropped_loops(edge_index, values)

    inputs = {**dict(layer.named_parameters()), "x": x, "values": values}
    others = {"edge_index": edge_index, "seeds": seeds, "direction": direction}
    samples = dice.random() < 0.5 and not (name == "GCNConv" and options["normalize"])
    keywords = options | {"layer": name, "samples": samples}
    save_file(
        {key: tensor.detach() for key, tensor in (inputs | others).items()},
        path,
        {key: str(value) for key, value in keywords.items()},
    )
    if not reads_values:
        del inputs["values"]
    gradients = {
        key: torch.zeros_like(tensor) if tensor.grad is None else tensor.grad
        for key, tensor in inputs.items()
    }
    return name + (" on samples" if samples else ""), gradients | {"output": output.detach()}


def largest(tensor: torch.Tensor) -> float:
    return float(tensor.abs().nan_to_num(torch.inf).max()) if tensor.numel() else 0.0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the path of lacuna_graph_layers")
    parser.add_argument("--cases", type=int, default=2000)
    arguments = parser.parse_args()

    errors: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{seed}.safetensors") for seed in range(arguments.cases)]
        cases = [make_case(seed, path) for seed, path in enumerate(paths)]
        subprocess.run([arguments.program, *paths], check=True)
        for path, (name, expected) in zip(paths, cases, strict=True):
            ours = load_file(path.with_suffix(".results"))
            error, key = max(
                (largest(ours[key] - tensor) / max(largest(tensor), 1), key)
                for key, tensor in expected.items()
            )
            errors.setdefault(name, []).append(error)
            if error > TOLERANCE:
                print(f"seed {path.stem}, {name}: {key} differs by {error:.1e}")
    for name, found in sorted(errors.items()):
        print(f"{name}: {len(found)} cases, largest error {max(found):.1e}")
    return int(max(map(max, errors.values())) > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
