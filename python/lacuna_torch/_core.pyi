"""The extension, whose sources in python/src describe each of these."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

Capsule: TypeAlias = Any

class Structure:
    def __init__(
        self, op: str, form: str, indices: list[Capsule], sizes: Sequence[int], threads: int, /
    ) -> None: ...
    def matches(self, indices: list[Capsule], threads: int, /) -> bool: ...

class Call:
    def __init__(
        self,
        function: str,
        mode: str,
        options: Mapping[str, float],
        structures: Mapping[str, Structure],
        names: Sequence[str],
        /,
    ) -> None: ...
    def vjp(self, wanted: Sequence[bool], /) -> Call: ...
    def jvp(self, given: Sequence[bool], /) -> Call: ...
    def run(
        self, inputs: list[Capsule | None], tracked: Sequence[bool], token: int, threads: int, /
    ) -> list[Capsule | None]: ...

class Sampler:
    def __init__(self, graph: Structure, fanouts: Sequence[int], threads: int, /) -> None: ...
    def subgraph(
        self, seeds: Capsule, random_seed: int, threads: int, /
    ) -> tuple[list[Capsule], list[int], list[int]]: ...

def empty_cache() -> None: ...
def allocated_bytes() -> int: ...
