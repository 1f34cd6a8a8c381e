"""The Python in the manual runs."""

import re
from pathlib import Path

import lacuna_torch
import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_its_model_is_accelerated(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    variables = {}
    for block in re.findall(r"^```python\n(.*?)^```$", text, re.MULTILINE | re.DOTALL):
        exec(block, variables)  # noqa: S102
    report = lacuna_torch.report(variables["model"])
    assert (report.accelerated, report.unchanged) == (["convs.0", "convs.1"], {})
