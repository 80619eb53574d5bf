"""The manual's programs run."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
PROGRAMS = {
    f"{page.name}-{index}": program
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for index, program in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
}


@pytest.mark.outside_emulator
@pytest.mark.parametrize("name", PROGRAMS)
def test_the_manual(name):
    for framework in re.findall(r"^import (torch|transformers)$", PROGRAMS[name], re.MULTILINE):
        pytest.importorskip(framework, reason=f"{framework} is not installed")
    exec(PROGRAMS[name], {})  # noqa: S102
