"""Checks that files and DLPack carry every bit between lacuna and NumPy, SciPy and PyTorch.

usage: round_trips.py BRIDGE_LIBRARY
"""

import sys
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import scipy.io
import torch
from bridge import Lacuna
from scipy import sparse

DTYPES = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64")
RANDOM = np.random.default_rng(0)

Checks = Iterator[tuple[str, bool]]


def noise(dtype: str, shape: tuple[int, ...]) -> Any:
    """Random bits, but for NaN, whose payload text does not keep."""
    if dtype == "bool":
        return np.asarray(RANDOM.random(shape) < 0.5)
    count = int(np.prod(shape)) * np.dtype(dtype).itemsize
    array = np.frombuffer(RANDOM.bytes(count), dtype).reshape(shape).copy()
    if array.dtype.kind == "f":
        array[np.isnan(array)] = -np.inf
    return array


def same(a: Any, b: Any) -> bool:
    return bool(a.dtype == b.dtype and a.shape == b.shape and a.tobytes() == b.tobytes())


def as_text_holds(array: Any) -> Any:
    return array.astype("float64" if array.dtype.kind == "f" else "int64")


def dense_files(lacuna: Lacuna, folder: Path) -> Checks:
    for dtype, shape in product(DTYPES, [(), (0, 3), (7,), (40, 30), (2, 3, 4)]):
        array, case = noise(dtype, shape), f"{dtype} {shape}"
        tensor = lacuna.from_dlpack(array)
        for order, bytes_order in product("CF", "<>"):
            np.save(folder / "a.npy", array.astype(array.dtype.newbyteorder(bytes_order), order))
            yield f"from .npy {case}", same(np.from_dlpack(lacuna.load(folder / "a.npy")), array)
        tensor.save(folder / "a.npy")
        yield f"to .npy {case}", same(np.load(folder / "a.npy"), array)
        for compress in (False, True):
            (np.savez_compressed if compress else np.savez)(folder / "a.npz", x=["text"], é=array)
            named = lacuna.call("load_named", folder / "a.npz", "é".encode())
            yield f"from .npz {case}", same(np.from_dlpack(named), array)
            tensor.save(folder / "a.npz", compress)
            yield f"to .npz {case}", same(np.load(folder / "a.npz")["arr_0"], array)
    for dtype, name in product(DTYPES, ["a.mtx", "a.mtx.gz"]):
        array = noise(dtype, (300, 200))
        lacuna.from_dlpack(array).save(folder / name)
        # mmread adds each value to a zero, and so reads -0 as 0.
        yield f"to {name} {dtype}", same(scipy.io.mmread(folder / name), as_text_holds(array) + 0)
        scipy.io.mmwrite(folder / "b.mtx", as_text_holds(array))
        loaded = np.from_dlpack(lacuna.load(folder / "b.mtx"))
        yield f"from .mtx {dtype}", same(loaded, as_text_holds(array))


def sparse_files(lacuna: Lacuna, folder: Path) -> Checks:
    for dtype in set(DTYPES) - {"float16"}:
        values = noise(dtype, (60, 40))
        # SciPy's toarray adds to zeros, so it gives no negative ones.
        dense = np.where((RANDOM.random(values.shape) < 0.1) & (values != 0), values, 0)
        dense = dense.astype(dtype)
        arrays = [sparse.coo_array(dense).asformat(form) for form in ("coo", "csr", "csc", "dia")]
        arrays += [sparse.bsr_matrix(dense, blocksize=(3, 2)), sparse.csr_array(dense[0])]
        arrays += [sparse.coo_array(dense.reshape(6, 10, 40)), sparse.coo_array(dense[0])]
        for array, compress in product(arrays, (False, True)):
            case = f"{array.format} {array.shape} {dtype}"
            sparse.save_npz(folder / "a.npz", array, compress)
            tensor = lacuna.load(folder / "a.npz")
            yield f"from .npz {case}", same(np.from_dlpack(tensor.to_dense()), array.toarray())
            tensor.save(folder / "b.npz", compress)
            back = sparse.load_npz(folder / "b.npz")
            kept = "coo" if array.format == "dia" or array.ndim != 2 else array.format
            yield f"to .npz {case}", back.format == kept and same(back.toarray(), array.toarray())
            if array.ndim == 2:
                tensor.save(folder / "a.mtx")
                back = scipy.io.mmread(folder / "a.mtx", spmatrix=False)
                yield f"to .mtx {case}", same(back.toarray(), as_text_holds(dense))
        lower = np.tril(as_text_holds(dense)[:40], -1)
        for symmetry, sign in (("general", 0), ("symmetric", 1), ("skew-symmetric", -1)):
            square = lower if sign == 0 else lower + sign * lower.T
            scipy.io.mmwrite(folder / "a.mtx", sparse.coo_array(square), symmetry=symmetry)
            loaded = np.from_dlpack(lacuna.load(folder / "a.mtx").to_dense())
            yield f"from .mtx {symmetry} {dtype}", same(loaded, square)


def same_bits(a: torch.Tensor, b: torch.Tensor) -> bool:
    return bool(a.dtype == b.dtype and torch.equal(a.view(torch.uint8), b.view(torch.uint8)))


def pytorch(lacuna: Lacuna, folder: Path) -> Checks:
    path = folder / "a.safetensors"
    tensors = [torch.from_numpy(noise(dtype, (6, 8))) for dtype in DTYPES]
    for tensor in [*tensors, torch.randn(6, 8).bfloat16()]:
        safetensors.torch.save_file({"x": tensor}, path)
        loaded = torch.from_dlpack(lacuna.load(path))
        yield f"from .safetensors {tensor.dtype}", same_bits(loaded, tensor)
        lacuna.from_dlpack(tensor).save(path)
        loaded = safetensors.torch.load_file(path)["value"]
        yield f"to .safetensors {tensor.dtype}", same_bits(loaded, tensor)
        view = tensor.t()[1:, ::2]
        back = torch.from_dlpack(lacuna.from_dlpack(view))
        is_alias = (back.data_ptr(), back.stride()) == (view.data_ptr(), view.stride())
        yield f"DLPack {tensor.dtype}", is_alias and torch.equal(back, view)


def main() -> int:
    lacuna = Lacuna(Path(sys.argv[1]))
    with tempfile.TemporaryDirectory() as folder:
        suites = (dense_files, sparse_files, pytorch)
        checks = [check for suite in suites for check in suite(lacuna, Path(folder))]
    failed = [name for name, passed in checks if not passed]
    for name in failed:
        print("differs:", name)
    print(f"{len(checks) - len(failed)} of {len(checks)} transfers are exact")
    return len(failed) > 0


if __name__ == "__main__":
    sys.exit(main())
