"""Downloads a citation graph, and writes the folder that node_classification reads.

The graphs and their splits are Planetoid's (Yang, Cohen and Salakhutdinov, 2016), from
https://github.com/kimiyoung/planetoid. Cora and Citeseer were collected by Sen et al. (2008), and
Pubmed by Namata et al. (2012). It needs torch, torch_geometric and scipy.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.io import mmwrite
from scipy.sparse import coo_array
from torch_geometric.datasets import Planetoid


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["cora", "citeseer", "pubmed"])
    parser.add_argument("folder", type=Path, help="gets the files, and the download in planetoid/")
    arguments = parser.parse_args()
    folder: Path = arguments.folder

    graph = Planetoid(str(folder / "planetoid"), arguments.name)[0]
    sources, targets = graph.edge_index.numpy()
    nodes = graph.num_nodes
    adjacency = coo_array((np.ones(len(sources)), (targets, sources)), shape=(nodes, nodes))

    mmwrite(folder / "adjacency.mtx", adjacency)
    mmwrite(folder / "features.mtx", coo_array(graph.x.numpy()))
    np.save(folder / "labels.npy", graph.y.numpy())
    for split in ("train", "val", "test"):
        np.save(folder / f"{split}.npy", np.flatnonzero(graph[f"{split}_mask"].numpy()))


if __name__ == "__main__":
    main()
