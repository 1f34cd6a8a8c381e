"""Threads, and `fork`."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import lacuna_torch
import pytest
import torch
import torch_geometric.nn as pyg
from graphs import multigraph


@pytest.fixture
def step():
    layer = lacuna_torch.accelerate(pyg.GATConv(16, 8, heads=4))
    x, edge_index = torch.randn(5000, 16, requires_grad=True), multigraph(5000, 5000, 200_000)
    weights = torch.randn(5000, 32)
    threads = torch.get_num_threads()
    yield lambda *_: torch.autograd.grad(layer(x, edge_index), x, weights)[0].numpy().tobytes()
    torch.set_num_threads(threads)


def test_any_number_of_threads_gives_the_same_bits(step):
    results = set()
    for threads in (1, 2, 5):
        torch.set_num_threads(threads)
        lacuna_torch.empty_cache()
        results.add(step())
    assert len(results) == 1


def test_python_threads_may_share_a_model_and_a_graph(step):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(step, range(12))) == {step()}


def test_a_forked_child_computes(step):
    torch.set_num_threads(2)
    expected = step()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(step() != expected), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_it_starts_no_threads_beside_those_of_pytorch():
    program = """
import os, sys, lacuna_torch, torch
torch.set_num_threads(3)
x, edge_index = torch.randn(5000, 64).exp(), torch.randint(5000, (2, 500_000))
threads = set(os.listdir("/proc/self/task"))
kept = lacuna_torch.Pattern(edge_index, 5000).attention(x, x, x.requires_grad_())
assert set(os.listdir("/proc/self/task")) <= threads
assert "torch_geometric" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
