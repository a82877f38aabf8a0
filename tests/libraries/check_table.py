"""What docs/scipy-table.md claims. It takes minutes, so `make test-scipy` runs it on its own."""

import re

import pytest

from tests.libraries import public
from tests.libraries.outcomes import COMPILED, EAGER, REFUSED, outcome
from tests.libraries.write_table import LABELS, PAGE

#: A newer SciPy may fare better.
_AT_LEAST = {COMPILED: {COMPILED}, EAGER: {COMPILED, EAGER}, REFUSED: {COMPILED, EAGER, REFUSED}}


def claims():
    for section in PAGE.read_text().split("\n## scipy.")[1:]:
        module = section.partition("\n")[0]
        for kind in _AT_LEAST:
            for line in re.findall(rf"\*\*{LABELS[kind]}:\*\*.*", section):
                yield from ((module, name, kind) for name in re.findall(r"`(\w+)`", line))


@pytest.mark.parametrize(("module", "name", "kind"), list(claims()))
def test_claim(module, name, kind):
    assert outcome(public.sample_call(module, name)) in _AT_LEAST[kind]
