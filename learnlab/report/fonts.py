"""Fonts for users' names in Chinese, Japanese and Korean, which matplotlib's own font lacks."""

import contextlib
import functools
import logging
import warnings
from collections.abc import Iterator

import matplotlib as mpl
from matplotlib.font_manager import fontManager

log = logging.getLogger(__name__)

# Those of Linux, macOS and Windows. For each character, matplotlib takes the first family that has it.
FAMILIES = ("Noto Sans CJK JP", "Droid Sans Fallback", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic")
_MISSING = ("Glyph ", "Matplotlib currently does not support")  # how its warnings begin


@contextlib.contextmanager
def wide_fonts() -> Iterator[None]:
    """Make and save a figure inside this. One plain line replaces the warning for each missing character."""
    installed = [name for name in FAMILIES if name in fontManager.get_font_names()]
    with (
        mpl.rc_context({"font.family": [*mpl.rcParams["font.family"], *installed]}),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.filterwarnings("always", "|".join(_MISSING))
        yield
    for warning in caught:
        if str(warning.message).startswith(_MISSING):
            _warn_of_boxes()
        else:
            warnings.showwarning(warning.message, warning.category, warning.filename, warning.lineno)


@functools.cache
def _warn_of_boxes() -> None:
    log.warning(
        "learnlab: warning: Pictures show some characters of your names as boxes, for lack of a font. For "
        "Chinese, Japanese or Korean, install Noto Sans CJK (fonts-noto-cjk) and delete %s.",
        mpl.get_cachedir(),
    )
