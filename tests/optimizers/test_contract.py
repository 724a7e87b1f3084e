"""Every optimizer in conf/ passes the suite behind `learnlab check`."""

import pytest
from support import options

from learnlab.api.checking import findings
from learnlab.config.arguments import parse_arguments

# One of each kind of step, which is all that CI has time for.
IN_CI = ("acc_sgd", "adam", "catalyst", "saga", "selfieboost", "soap", "svrg")


@pytest.mark.parametrize(
    "name",
    [name if name in IN_CI else pytest.param(name, marks=pytest.mark.slow) for name in options("optimizer")],
)
@pytest.mark.long
def test_contract(name):
    found = list(findings(parse_arguments([]).loader(), [f"optimizer={name}"]))
    assert [finding for finding in found if not finding.passed] == []
    assert len(found) == 5
