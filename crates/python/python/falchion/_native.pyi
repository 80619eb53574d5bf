from collections.abc import Callable
from typing import Any, final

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
