"""Times PyTorch on the trainings of examples/fashion_mnist and examples/node_classification."""

import argparse
import gzip
import statistics
import time
from pathlib import Path

import numpy as np
import scipy.io
import torch
import torch.nn.functional as F


def load_images(folder: Path, part: str) -> tuple[torch.Tensor, torch.Tensor]:
    def read(name: str, header: int) -> torch.Tensor:
        content = gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes())
        return torch.frombuffer(bytearray(content), dtype=torch.uint8, offset=header)

    images = read("images-idx3", 16).view(-1, 784)
    return (images / 255 - 0.286) / 0.353, read("labels-idx1", 8).long()


def fashion_mnist(folder: Path) -> None:
    """Masked dense weights, which PyTorch trains faster than sparse ones at this density."""
    images, labels = load_images(folder, "train")
    masks = [(torch.rand(shape) < 0.1).float() for shape in ((512, 784), (256, 512))]
    weights = [torch.randn_like(m) * m * (2 / (0.1 * m.shape[1])) ** 0.5 for m in masks]
    biases = [torch.zeros(len(mask)) for mask in masks]
    classify = torch.nn.Linear(256, 10)
    parameters = [p.requires_grad_() for p in (*weights, *biases, *classify.parameters())]
    optimizer = torch.optim.Adam(parameters, 0.002, fused=True)

    def forward(x: torch.Tensor) -> torch.Tensor:
        for weight, bias in zip(weights, biases):
            x = F.linear(x, weight, bias).relu()
        return classify(x)

    times = []
    for _ in range(8):
        start = time.perf_counter()
        for batch in torch.randperm(len(labels)).split(128):
            optimizer.zero_grad()
            F.cross_entropy(forward(images.index_select(0, batch)), labels[batch]).backward()
            # Masking the gradients keeps pruned weights at zero, in one pass instead of two.
            for weight, mask in zip(weights, masks):
                weight.grad.mul_(mask)
            optimizer.step()
        times.append(time.perf_counter() - start)
    images, labels = load_images(folder, "t10k")
    accuracy = (forward(images).argmax(1) == labels).float().mean()
    print(f"median epoch {statistics.median(times):.3f} s, test accuracy: {accuracy:.1%}")


def gcn(folder: Path) -> None:
    """CSR products with the transposes made once, which beats PyTorch's own sparse backward."""

    def matrix(name: str) -> torch.Tensor:
        return torch.tensor(scipy.io.mmread(folder / name).toarray(), dtype=torch.float32)

    labels, train, test = (
        torch.from_numpy(np.load(folder / f"{name}.npy")) for name in ("labels", "train", "test")
    )
    adjacency = matrix("adjacency.mtx") + torch.eye(len(labels))
    scale = adjacency.sum(1).rsqrt()
    mixing = (adjacency * scale * scale[:, None]).to_sparse_csr()
    features = F.normalize(matrix("features.mtx"), p=1).to_sparse_csr()

    def refilled(like: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        return torch.sparse_csr_tensor(like.crow_indices(), like.col_indices(), values, like.shape)

    places = refilled(features, torch.arange(features.values().numel())).t().to_sparse_csr()

    class Product(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(
            ctx: torch.autograd.function.FunctionCtx,
            a: torch.Tensor,
            transposed: torch.Tensor,
            x: torch.Tensor,
        ) -> torch.Tensor:
            ctx.transposed = transposed
            return a @ x

        @staticmethod
        def backward(
            ctx: torch.autograd.function.FunctionCtx, grad: torch.Tensor
        ) -> tuple[None, None, torch.Tensor]:
            return None, None, ctx.transposed @ grad

    def forward(first: torch.Tensor, second: torch.Tensor, training: bool) -> torch.Tensor:
        values = F.dropout(features.values(), 0.5, training)
        transposed = refilled(places, values.index_select(0, places.values()))
        h = Product.apply(refilled(features, values), transposed, first)
        h = F.dropout(Product.apply(mixing, mixing, h).relu(), 0.5, training)
        return Product.apply(mixing, mixing, h @ second)

    times, accuracies = [], []
    for seed in range(10):
        torch.manual_seed(seed)
        start = time.perf_counter()
        first, second = (
            torch.nn.init.xavier_uniform_(torch.empty(shape)).requires_grad_()
            for shape in ((features.shape[1], 16), (16, int(labels.max()) + 1))
        )
        groups = [{"params": [first], "weight_decay": 5e-4}, {"params": [second]}]
        optimizer = torch.optim.Adam(groups, 0.01, fused=True)
        for _ in range(200):
            optimizer.zero_grad()
            F.cross_entropy(forward(first, second, True)[train], labels[train]).backward()
            optimizer.step()
        correct = forward(first, second, False).argmax(1) == labels
        accuracies.append(float(correct[test].float().mean()))
        times.append(time.perf_counter() - start)
    accuracy = statistics.mean(accuracies)
    print(f"median run {statistics.median(times):.3f} s, test accuracy: {accuracy:.1%}")


if __name__ == "__main__":
    trainings = {"fashion_mnist": fashion_mnist, "gcn": gcn}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("training", choices=trainings)
    parser.add_argument("folder", type=Path, help="the data")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    trainings[arguments.training](arguments.folder)
