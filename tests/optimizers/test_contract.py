"""Every optimizer in conf/ passes the suite behind `learnlab check`."""

import pytest
from support import options

from learnlab.api.check import findings
from learnlab.config.arguments import parse_arguments


@pytest.mark.parametrize("name", options("optimizer"))
@pytest.mark.long
def test_contract(name):
    found = list(findings(parse_arguments([f"optimizer={name}"])))
    assert [finding for finding in found if not finding.passed] == []
    assert len(found) == 4
