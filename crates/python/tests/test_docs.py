"""The manual's programs run."""

import re
from pathlib import Path

import pytest

MANUAL = Path(__file__).parents[3] / "docs" / "python.md"


@pytest.mark.outside_emulator
def test_the_manual():
    programs = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    assert programs
    for program in programs:
        exec(program, {})  # noqa: S102
