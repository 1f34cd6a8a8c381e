"""Prints the most resident memory that PyTorch's large graph training step needs, in MB.

It counts from the end of the imports, and so includes the graph and its features, as the peak of
`scripts/bench --benchmark_filter='large gat step'` does.
"""

import argparse
import resource

import torch
from torch_geometric.nn import GATConv, GCNConv


def peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["gcn", "gat"])
    is_gcn = parser.parse_args().model == "gcn"
    before = peak_mb()
    nodes = 170_000
    ends = torch.randperm(nodes)[(torch.rand(2, 2_400_000) ** 2 * nodes).long()]
    graph = torch.sparse_coo_tensor(ends, torch.ones(ends.size(1)), (nodes, nodes)).coalesce()
    del ends
    if is_gcn:
        # In CSR, which needs a fraction of the memory of an edge list.
        graph = graph.to_sparse_csr()
        first, second = (GCNConv(128, out, normalize=False) for out in (128, 40))
    else:
        graph = graph.indices()
        first = GATConv(128, 8, 8, add_self_loops=False)
        second = GATConv(64, 40, add_self_loops=False)
    x, labels = torch.randn(nodes, 128), torch.randint(40, (nodes,))
    optimizer = torch.optim.Adam([*first.parameters(), *second.parameters()], fused=True)
    for _ in range(3):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(second(first(x, graph).relu(), graph), labels).backward()
        optimizer.step()
    print(f"{peak_mb() - before:.0f}")


if __name__ == "__main__":
    main()
