"""The samples that PyTorch tests its own products with."""

import pytest

import falchion

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
pytest.importorskip("expecttest", reason="PyTorch's samples need expecttest")
operators = pytest.importorskip("torch.testing._internal.common_methods_invocations").op_db

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

OURS = {
    "matmul": falchion.matmul,
    "addmm": lambda c, a, b, **factors: falchion.matmul(a, b, c=c, **factors),
    "nn.functional.linear": falchion.linear,
}


def result_and_gradients(function, tensors, keywords):
    leaves = [it.detach().requires_grad_() for it in tensors]
    result = function(*leaves, **keywords)
    weights = torch.arange(result.numel(), device=DEVICE).reshape(result.shape) % 5 - 2
    return result, *torch.autograd.grad(result, leaves, weights.to(result.dtype))


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", OURS)
def test_samples(name, dtype):
    theirs = next(it for it in operators if it.name == name and not it.variant_test_name)
    samples = list(theirs.sample_inputs(DEVICE, dtype))
    assert len(samples) > 5
    for sample in samples + [it.noncontiguous() for it in samples]:
        tensors = [sample.input, *sample.args]
        if dtype == torch.float64:
            # The reference is then no more precise than we are, so its sums must not round.
            tensors = [it.mul_(1024).round_().div_(1024) for it in tensors]
        exact = result_and_gradients(theirs.op, [it.double() for it in tensors], sample.kwargs)
        found = result_and_gradients(OURS[name], tensors, sample.kwargs)
        for one, other in zip(
            (OURS[name](*tensors, **sample.kwargs), *found), (exact[0], *exact), strict=True
        ):
            largest = other.abs().max().item() if other.numel() else 0
            tolerance = 4 * torch.finfo(dtype).eps * max(largest, 1)
            assert one.dtype == dtype
            torch.testing.assert_close(one.double(), other, rtol=0, atol=tolerance)
