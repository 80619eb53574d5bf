"""Each test runs on a GPU where its framework has one, and otherwise on the emulator."""

import os

import numpy
import pytest

import falchion

# JAX would take most of the card's memory from the other frameworks.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture(autouse=True)
def emulated(request):
    if "outside_emulator" in request.keywords:
        yield
    else:
        with falchion.emulator():
            yield


def pytest_configure(config):
    config.addinivalue_line("markers", "outside_emulator: does not enter `falchion.emulator()`")


@pytest.fixture(params=["numpy", "torch", "cupy", "jax"])
def framework(request):
    """The functions from a NumPy array to one of the framework's, and back."""
    module = pytest.importorskip(request.param, reason=f"{request.param} is not installed")
    if request.param == "torch":
        device = "cuda" if module.cuda.is_available() else "cpu"
        return lambda it: module.tensor(it, device=device), lambda it: it.cpu().numpy()
    if request.param == "cupy":
        return module.asarray, module.asnumpy
    return (module.numpy.asarray if request.param == "jax" else numpy.array), numpy.asarray


@pytest.fixture
def integers():
    """Small whole numbers, whose sums are exact in every type."""
    random = numpy.random.default_rng(1)
    return lambda *shape, dtype="float32": random.integers(-3, 4, shape).astype(dtype)
