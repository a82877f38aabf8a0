"""The Python blocks of the README and the manual run, in order, page by page."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    p for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if BLOCK.search(p.read_text())
]


def run(page):
    text = page.read_text()
    names = {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        padding = "\n" * text.count("\n", 0, block.start(1))  # So that errors name the page's line.
        exec(compile(padding + block[1], str(page), "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if page.name == "contributing.md":  # It adds to the library's tables.
        environment = {**os.environ, "PYTHONPATH": str(ROOT)}
        subprocess.run(
            [sys.executable, "-m", "tests.docs.test_code_blocks", page], env=environment, check=True
        )
    else:
        run(page)


def test_the_reference_uses_the_names_that_users_type():
    from docs.hooks.reference import pages

    text = "\n".join(pages().values())
    for call in "ag.jit(f", "xp.sum(x", "xp.linalg.eigh(x", "xp.fft.rfft(x", "Generator.normal(":
        assert f"```python\n{call}" in text
    assert re.findall(r".*(?:arraygrad\._|object at 0x).*", text) == []
    assert re.findall(r"## `(\S+)`\n\n(?:```python\n.*\n```\n\n)?\n", text) == [], "no docstring"


if __name__ == "__main__":
    run(Path(sys.argv[1]))
