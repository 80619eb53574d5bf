"""The manual's programs run."""

import re
from pathlib import Path

import pytest

MANUAL = Path(__file__).parents[3] / "docs"


@pytest.mark.outside_emulator
@pytest.mark.parametrize("page", ["python.md", "grouped.md", "attention.md"])
def test_the_manual(page):
    programs = re.findall(r"```python\n(.*?)```", (MANUAL / page).read_text(), re.DOTALL)
    assert programs
    for program in programs:
        exec(program, {})  # noqa: S102
