"""A real checkpoint, converted. `FALCHION_TEST_MODEL` may name a folder that holds it."""

import copy
import os

import pytest

import falchion

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
transformers = pytest.importorskip("transformers", reason="transformers is not installed")

NAME = os.environ.get("FALCHION_TEST_MODEL", "HuggingFaceTB/SmolLM2-135M-Instruct")
PROMPTS = [
    "The days of the week are Monday, Tuesday,",
    "def fibonacci(n):",
    "The first twenty prime numbers are 2, 3, 5,",
]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="the emulator would take hours")
@pytest.mark.parametrize("prompt", PROMPTS)
@torch.no_grad()
def test_it_gives_the_logits_and_the_tokens_of_transformers(prompt):
    tokens = transformers.AutoTokenizer.from_pretrained(NAME)(prompt, return_tensors="pt").to(
        "cuda"
    )
    theirs = transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.bfloat16).cuda()
    ours = falchion.torch.convert(copy.deepcopy(theirs), quiet=True)
    report = falchion.torch.report(ours)
    assert (len(report.converted), len(report.fused), report.left) == (211, 30, {})

    text, expected = (
        it.generate(**tokens, do_sample=False, max_new_tokens=24) for it in (ours, theirs)
    )
    assert text.tolist() == expected.tolist()

    # bf16's precision is what transformers itself misses the same weights in f32 by.
    exact = copy.deepcopy(theirs).float()(text).logits
    error, allowed = ((it(text).logits - exact).norm() / exact.norm() for it in (ours, theirs))
    print(f"relative error {error:.2e}, and transformers' {allowed:.2e}")
    assert error < 1.25 * allowed
