"""PyTorch's own features: gradients, autocast, compilation, streams and graphs."""

import itertools
import subprocess
import sys

import pytest

import falchion

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
functional = torch.nn.functional

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
needs_gpu = pytest.mark.skipif(DEVICE == "cpu", reason="PyTorch has no GPU")


def normal(*shape, dtype=torch.float64, requires_grad=True):
    return torch.randn(shape, dtype=dtype, device=DEVICE, requires_grad=requires_grad)


def full(value, *shape, dtype=torch.bfloat16):
    return torch.full(shape, value, dtype=dtype, device=DEVICE)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(1)
    torch.compiler.reset()


def check_gradients(function, *inputs):
    assert torch.autograd.gradcheck(function, inputs, fast_mode=True, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


@pytest.mark.parametrize(
    ("of_a", "of_b"),
    [
        ((2, 3), (3, 4)),
        ((3,), (3,)),
        ((3,), (2, 3, 4)),
        ((2, 2, 3), (3, 4)),
        ((2, 1, 2, 3), (2, 3, 1)),
    ],
)
def test_gradients_of_matmul(of_a, of_b):
    check_gradients(falchion.matmul, normal(*of_a), normal(*of_b))


@pytest.mark.parametrize(
    "activation", [None, "relu", "leaky-relu", "gelu", "gelu-tanh", "sigmoid", "silu", "tanh"]
)
def test_gradients_of_linear(activation):
    def layer(x, w, bias, skip):
        return falchion.linear(x, w, bias, residual=skip, activation=activation, alpha=0.5, beta=2)

    inputs = normal(2, 2, 3), normal(4, 3), normal(4), normal(2, 1, 4)
    check_gradients(layer, *inputs)
    torch.testing.assert_close(layer(*inputs), layer(*(it.detach() for it in inputs)))


def test_gradients_of_factors():
    def scaled(a, b, c, alpha, beta, rows, columns):
        factors = {"alpha": alpha, "beta": beta, "row_scales": rows, "column_scales": columns}
        return falchion.matmul(a, b, c=c, clamp=(-1, 1), **factors)

    inputs = normal(2, 3), normal(3, 4), normal(2, 4), normal(), normal(), normal(2, 1), normal(4)
    check_gradients(scaled, *inputs)
    torch.testing.assert_close(scaled(*inputs), scaled(*(it.detach() for it in inputs)))


def test_a_gradient_is_never_lost_in_silence():
    x, w = normal(2, 8, dtype=torch.float16), full(1, 2, 8, dtype=torch.float16)
    with pytest.raises(ValueError, match="`out` cannot be given"):
        falchion.linear(x, w, out=w.new_empty(2, 2))
    with pytest.raises(TypeError, match="`weight` is not a tensor, so the product has no gradient"):
        falchion.linear(x, falchion.prune(w))
    with pytest.raises(ValueError, match="`activation` is 'swish'"):
        falchion.linear(x, w, activation="swish")
    kept = w.new_ones(2, 2)
    loss = (x[:, :2] * kept).sum()
    falchion.linear(w, w, out=kept)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_lazy_sign_is_applied():
    negated = torch.tensor([1 + 2j, 3 + 5j], device=DEVICE).conj().imag
    ones = full(1, 1, 2, dtype=torch.float32)
    assert negated.is_neg()
    assert falchion.matmul(negated, ones[0]).item() == -7
    assert falchion.linear(negated, ones).item() == -7
    falchion.matmul(ones.T, ones[0, :1], out=negated)
    assert negated.tolist() == [1, 1]


def test_autocast():
    x, w = full(1 + 2**-9, 1, 16, dtype=torch.float32).requires_grad_(), full(1, 1, 16)
    with torch.autocast(DEVICE, torch.bfloat16):
        y = falchion.linear(x, w)
    y.backward()
    assert (y.item(), y.dtype, x.grad.dtype) == (16, torch.bfloat16, torch.float32)


def test_tensors_without_memory():
    assert falchion.linear(
        torch.empty(2, 3, device="meta"), torch.empty(4, 3, device="meta")
    ).shape == (2, 4)
    with pytest.raises((TypeError, ValueError), match="`weight`.* on meta"):
        falchion.linear(full(1, 2, 8), full(1, 2, 8).to("meta"))
    with pytest.raises(ValueError, match="`a` has shape"):
        falchion.matmul(torch.empty(2, 3, device="meta"), torch.empty(4, 3, device="meta"))
    for first in (0, 2):
        freed = full(1, 4, 8)[first:]
        freed.untyped_storage().resize_(0)
        with pytest.raises(ValueError, match="`weight` has no memory"):
            falchion.linear(full(1, 2, 8), freed)


def test_a_gradient_keeps_its_range():
    a = full(1, 2, 8, dtype=torch.float16).requires_grad_()
    b = full(2**-10, 8, 2, dtype=torch.float16)
    d = falchion.matmul(a, b, dtype=torch.float32)
    assert (torch.autograd.grad(d, a, torch.full_like(d, 2**17))[0] == 256).all()
    d = falchion.matmul(a, 2**10 * (2**10 * b), alpha=full(2**-27, dtype=torch.float32))
    assert (torch.autograd.grad(d.sum(), a)[0] == 2**-16).all()


@pytest.mark.parametrize("function", [falchion.linear, falchion.matmul])
def test_a_weights_gradient_lies_as_the_weight_does(function):
    x = normal(2, 5, 3, requires_grad=False)
    for w in (normal(3, 3), normal(3, 3).T):
        scales = normal(2, 5, 3, requires_grad=False)
        (gradient,) = torch.autograd.grad(function(x, w), w, scales)
        expected = torch.einsum("bti,bto->oi", x, scales)
        torch.testing.assert_close(
            gradient, expected if function is falchion.linear else expected.T
        )
        assert gradient.stride() == w.stride()


def test_a_frozen_layer_keeps_no_activation():
    leaf, w = normal(2, 3), normal(4, 3, requires_grad=False)
    x = leaf.clone()
    y = falchion.linear(x, w)
    x.add_(1)
    y.sum().backward()
    torch.testing.assert_close(leaf.grad, w.sum(0).expand(2, 3))


@pytest.mark.parametrize("pre_dispatch", [False, True])
def test_a_trace_has_the_product(pre_dispatch):
    x, w = full(1, 2, 16), full(1, 8, 16)
    trace = torch.fx.experimental.proxy_tensor.make_fx(
        lambda x, w: falchion.linear(x, w), pre_dispatch=pre_dispatch
    )
    assert (trace(x, w)(3 * x, w) == 48).all()


def test_a_tensor_that_is_only_noted_as_zeros():
    zeros = torch._efficientzerotensor((2, 8), dtype=torch.bfloat16, device=DEVICE)
    assert (falchion.linear(zeros, full(1, 4, 8), full(2, 4)) == 2).all()


def test_a_sparse_product_is_never_missing_from_a_graph():
    weight = falchion.prune(full(1, 2, 8, dtype=torch.float16))
    x = full(1, 3, 8, dtype=torch.float16)

    def layer(x):
        return falchion.linear(x, weight) + 1

    with pytest.raises(TypeError, match="cannot be traced"):
        torch.fx.experimental.proxy_tensor.make_fx(layer)(x)
    compiled = torch.compile(layer, backend="aot_eager")
    assert [compiled(it * x)[0, 0].item() for it in (1, 2)] == [5, 9]
    with torch.autocast(DEVICE, torch.bfloat16):
        assert (layer(x.float()) == 5).all()


@pytest.mark.parametrize("dynamic", [None, True])
def test_compile(dynamic):
    def function(a, b):
        return falchion.matmul(a.T, b) + 1

    compiled = torch.compile(function, fullgraph=True, dynamic=dynamic)
    for m in (5, 1, 9):
        a, b = full(1, 16, m), full(1, 16, 7)
        d = compiled(a, b)
        assert (d == 17).all() and d.stride() == function(a, b).stride()


def test_compiling_does_not_read_the_table_of_modules():
    # Any thread's import would then make it fail.
    report = torch._dynamo.explain(lambda a: falchion.matmul(a, a, alpha=2.0))(full(1, 8, 8))
    assert report.graph_count == 1 and report.out_guards
    assert not [it.name for it in report.out_guards if "sys.modules" in it.name]


def test_compiled_gradients():
    def loss(x, w, bias):
        return falchion.linear(x, w, bias, activation="silu").square().sum()

    compiled = torch.compile(loss, fullgraph=True, dynamic=True, backend="aot_eager")
    for tokens in (3, 5):
        inputs = normal(2, tokens, 6), normal(4, 6), normal(4)
        expected = torch.autograd.grad(
            functional.silu(functional.linear(*inputs)).square().sum(), inputs
        )
        torch.testing.assert_close(torch.autograd.grad(compiled(*inputs), inputs), expected)


def test_opcheck():
    assert falchion.torch
    arguments = normal(2, 3, 6), normal(4, 6), torch.float64, True, normal(3, 4), normal(4)
    torch.library.opcheck(torch.ops.falchion.gemm, (*arguments, *[None] * 7), {"alpha": 2.0})


@needs_gpu
def test_work_goes_on_the_current_stream_and_into_graphs():
    a, b = full(1, 8, 16), full(1, 16, 8)
    assert (falchion.matmul(a, b) == 16).all()
    with torch.cuda.stream(side := torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        a.fill_(2)
        d = falchion.matmul(a, b)
        assert not side.query(), "the call has waited"
        assert (d == 32).all()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        d = falchion.matmul(a, b)
        # This one needs a workspace, and a kernel that is not loaded yet.
        e = falchion.matmul(a[:, 1:].half(), b[1:, 1:].half(), split_k=2)
    a.fill_(3)
    graph.replay()
    assert (d == 48).all() and (e == 45).all()


@needs_gpu
def test_a_call_at_the_same_addresses_follows_all_else_that_differs():
    x, w, skip = (torch.randint(-3, 4, (16, 16), device=DEVICE).half() for _ in range(3))
    calls = [
        (x, w, None, None, None),
        (x, w.T, None, None, None),
        (x[:8], w, None, None, None),
        (x.view(2, 8, 16), w, None, None, None),
        (x.view(torch.bfloat16), w.view(torch.bfloat16), None, None, None),
        (x, w, skip[0], None, None),
        (x, w, None, skip, None),
        (x, w, None, skip, "relu"),
        (x, w, None, skip, "tanh"),
    ]
    for _ in range(3):
        x.random_(0, 2)
        for a, b, bias, residual, activation in calls:
            keywords = {"residual": residual, "activation": activation}
            # An option takes the call down the path that keeps no launches.
            expected = falchion.linear(a, b, bias, alpha=1, **keywords).cpu()
            assert falchion.linear(a, b, bias, **keywords).cpu().equal(expected)


def test_a_gated_call_at_the_same_addresses_follows_its_gate():
    from falchion.torch._direct import gated

    x, up, *gates = (normal(8, 16, dtype=torch.float16, requires_grad=False) for _ in range(4))
    for _, gate, gating in itertools.product(range(2), gates, ["silu", "gelu"]):
        expected = falchion.linear(x, up, gate=gate, gating=gating).cpu()
        assert gated(x, up, gate, gating, False).cpu().equal(expected)


@needs_gpu
def test_a_repeated_call_goes_on_the_current_stream_and_into_graphs():
    x, w = full(1, 8, 16), full(1, 8, 16)
    with torch.cuda.stream(torch.cuda.Stream()):
        for value in (1, 2, 3):
            torch.cuda._sleep(50_000_000)
            assert falchion.linear(x.fill_(value), w).sum().item() == 1024 * value
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        total = sum(falchion.linear(x, w).sum() for _ in range(4))
    x.fill_(2)
    graph.replay()
    assert total.item() == 8192


@needs_gpu
def test_the_workspace_is_the_frameworks_and_is_given_back():
    a = full(1, 1024, 4097)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    d = falchion.matmul(a, a.T)
    assert torch.cuda.memory_allocated() - before == d.nbytes
    assert torch.cuda.max_memory_allocated() - before > a.nbytes


@needs_gpu
def test_arrays_in_different_places_are_refused():
    with pytest.raises(ValueError, match="`x` is on GPU 0, and `weight` is on the CPU"):
        falchion.linear(full(1, 2, 8), full(1, 2, 8).cpu())


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="it needs two GPUs")
def test_a_device_that_is_not_current():
    a = full(1, 8, 16)
    assert (falchion.linear(a.cuda(1), a.cuda(1)) == 16).all()
    assert torch.cuda.current_device() == 0
    with pytest.raises(ValueError, match="`x` is on GPU 0, and `weight` is on GPU 1"):
        falchion.linear(a, a.cuda(1))


def test_a_first_call_does_not_wait_for_the_compiler_to_be_imported():
    program = f"""
import sys, torch, falchion
x = torch.ones(1, 1, 8, 64, dtype=torch.float16, device="{DEVICE}")
with falchion.emulator():
    falchion.linear(x, x[0, 0]), falchion.attention(x, x, x)
assert "torch._dynamo" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    "call",
    [
        "linear(x, x)",
        "matmul(x, x)",
        "attention(*[x[None, None] * 64] * 3)",
        "grouped_matmul(x, x[None], ends)",
    ],
)
def test_a_first_call_can_be_a_compiled_one(call):
    program = f"""
import torch, falchion
x = torch.ones(64, 64, dtype=torch.float16, device="{DEVICE}")
ends = torch.tensor([64], dtype=torch.int32, device="{DEVICE}")
compiled = torch.compile(lambda x: falchion.{call}, fullgraph=True, backend="aot_eager")
with falchion.emulator():
    assert (compiled(x) == 64).all()
    with torch.compiler.set_stance("fail_on_recompile"):
        assert (compiled(x) == 64).all()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
