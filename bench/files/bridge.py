"""lacuna's readers and writers in Python, through the library that bridge.cpp builds."""

import ctypes
from ctypes import c_bool, c_char_p, c_void_p, py_object, pythonapi
from pathlib import Path
from typing import Any

# A capsule keeps a pointer to its name, so the names must outlive it.
FRESH, USED = b"dltensor_versioned", b"used_dltensor_versioned"
CPU = (1, 0)

pythonapi.PyCapsule_New.restype = py_object
pythonapi.PyCapsule_GetPointer.restype = c_void_p


class Lacuna:
    def __init__(self, library: Path) -> None:
        self.library = ctypes.CDLL(str(library.resolve()))
        self.library.last_error.restype = c_char_p
        self.library.to_dlpack.restype = c_void_p

    def call(self, name: str, *arguments: object) -> "Tensor":
        function = getattr(self.library, name)
        function.restype = c_void_p
        handle = function(*(bytes(a) if isinstance(a, Path) else a for a in arguments))
        if handle is None:
            raise ValueError(self.library.last_error().decode(errors="replace"))
        return Tensor(self, c_void_p(handle))

    def load(self, path: Path) -> "Tensor":
        return self.call("load", path)

    def from_dlpack(self, array: Any) -> "Tensor":
        capsule = py_object(array.__dlpack__(max_version=(1, 0)))
        tensor = self.call("from_dlpack", c_void_p(pythonapi.PyCapsule_GetPointer(capsule, FRESH)))
        pythonapi.PyCapsule_SetName(capsule, USED)
        return tensor


class Tensor:
    def __init__(self, lacuna: Lacuna, handle: c_void_p) -> None:
        self.lacuna = lacuna
        self.handle = handle

    def __del__(self) -> None:
        self.lacuna.library.release(self.handle)

    def __dlpack__(self, **_: object) -> object:
        loan = c_void_p(self.lacuna.library.to_dlpack(self.handle))
        return pythonapi.PyCapsule_New(loan, FRESH, None)

    def __dlpack_device__(self) -> tuple[int, int]:
        return CPU

    def save(self, path: Path, compress: bool = False) -> None:
        self.lacuna.call("save", self.handle, path, c_bool(compress))

    def to_dense(self) -> "Tensor":
        return self.lacuna.call("to_dense", self.handle)
