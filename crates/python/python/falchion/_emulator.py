"""Running the kernels on the CPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

is_emulating = ContextVar("falchion.is_emulating", default=False)


@contextmanager
def emulator() -> Iterator[None]:
    """Lets this thread or task multiply arrays that are on the CPU, for tests.

    They go through the very kernels that an H100 runs, some 100,000 times as slowly.
    Arrays on a GPU still run there.
    """
    token = is_emulating.set(True)
    try:
        yield
    finally:
        is_emulating.reset(token)
