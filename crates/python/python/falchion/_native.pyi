from collections.abc import Callable
from os import PathLike
from typing import Any, TypeAlias, final

def gemm(
    out: Any,
    a: Any,
    b: Any,
    is_linear: bool,
    c: Any,
    bias: Any,
    activation: str | None,
    allocate: Callable[[int, Any], Any] | None,
    stream: int | None,
    emulates: bool,
    /,
    **options: Any,
) -> None: ...
def check(
    out: Any,
    a: Any,
    b: Any,
    is_linear: bool,
    c: Any,
    bias: Any,
    activation: str | None,
    /,
    **options: Any,
) -> None: ...

_Queue: TypeAlias = tuple[Callable[[int], Any], int | None, bool]

def attention(
    reads: list[Any], writes: list[Any], settings: dict[str, Any], queue: _Queue
) -> None: ...
def grouped_matmul(
    out: Any, arguments: list[Any], bias: Any, has_ragged_rows: bool, queue: _Queue
) -> None: ...
def moe(
    stage: str, arguments: list[Any], reads: list[Any], writes: list[Any], queue: _Queue
) -> None: ...
def quantise(
    weight: Any, scheme: tuple[str, int | None, bool], stream: int | None, emulates: bool
) -> tuple[Layout, bytes]: ...
def quantise_blocks(
    floats: Any, codes: Any, scales: Any, stream: int | None, emulates: bool
) -> None: ...

@final
class Layout:
    @property
    def shape(self) -> list[int]: ...
    def expand(self, words: Any, stream: int | None, emulates: bool) -> bytes: ...

@final
class Checkpoint:
    def __new__(cls, path: str | PathLike[str]) -> Checkpoint: ...
    def names(self) -> list[str]: ...
    def describe(self, name: str) -> tuple[list[int], bool]: ...
    def read(self, name: str, element: str) -> bytes: ...
    def prepare(
        self, name: str, like: Any, stream: int | None, emulates: bool
    ) -> tuple[Layout, bytes]: ...

@final
class Sparse:
    def __new__(cls, dense: Any, prunes: bool, stream: int | None, emulates: bool) -> Sparse: ...
    def expand(self) -> bytes: ...

@final
class TorchLinear:
    def __new__(
        cls,
        kinds: tuple[type, type],
        modes: list[tuple[Callable[[], object], object]],
        empty: Callable[[tuple[int, ...], tuple[int, ...], Any], Any],
        current_gpu: Callable[[], int],
        is_grad_enabled: Callable[[], bool],
        allocate: Callable[[int, Any], Any],
    ) -> TorchLinear: ...
    def run(
        self,
        x: Any,
        weight: Any,
        bias: Any,
        residual: Any,
        activation: str | None,
        batch_invariant: bool = False,
        gate: Any = None,
        gating: str | None = None,
        /,
    ) -> Any: ...
