"""Names that matplotlib's own font cannot draw."""

import warnings

import pytest

from learnlab.report import fonts
from learnlab.report.style import panels, paper_panels


def test_missing_characters_give_one_plain_line_and_other_warnings_pass(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(fonts, "FAMILIES", ())
    fonts._warn_of_boxes.cache_clear()
    with pytest.warns(UserWarning, match="another matter") as caught:
        for canvas in (
            panels(tmp_path / "a.png", 1),
            paper_panels(tmp_path / "b.pdf", tmp_path / "b.svg", 1),
        ):
            with canvas as (ax,):
                ax.set_title("动量")
                warnings.warn("another matter", stacklevel=1)
    assert {str(warning.message) for warning in caught} == {"another matter"}
    assert len(caplog.records) == 1 and "as boxes" in caplog.text


def test_an_installed_font_supplies_what_the_default_lacks(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(fonts, "FAMILIES", ("Not installed", "STIXGeneral"))  # which comes with matplotlib
    fonts._warn_of_boxes.cache_clear()
    with panels(tmp_path / "a.png", 1) as (ax,):
        ax.set_title("の")
    assert not caplog.records
