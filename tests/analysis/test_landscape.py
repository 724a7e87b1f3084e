import itertools

import numpy as np
import pytest
from matplotlib.figure import Figure

from learnlab.analysis.landscape import nonconvexity
from learnlab.analysis.pictures import Surface
from learnlab.report.findings import _surface


def test_the_measure_against_every_pair_of_points():
    values = np.random.default_rng(0).normal(size=(7, 7))
    gap = max(
        values[(a + c) // 2, (b + d) // 2] - (values[a, b] + values[c, d]) / 2
        for a, b, c, d in itertools.product(range(7), repeat=4)
        if (a + c) % 2 == (b + d) % 2 == 0
    )
    assert nonconvexity(values) == pytest.approx((gap, gap / np.ptp(values)))
    assert nonconvexity(np.ones((5, 5))) == (0, 0)


def test_permuted_minima_are_equal_with_a_ridge_between(mlp, evaluate):
    summary = evaluate(mlp, "analysis=landscape analysis.points=9", draw=True).summary
    plane, local = (np.array(summary[f"{name}_plane"]["objective"]) for name in ("permutation", "local"))
    at_minima = [plane[2, 2], plane[6, 2], plane[2, 6], local[4, 4]]
    assert at_minima == pytest.approx([mlp.results["objective"]] * 4, rel=1e-3)
    assert summary["local_gap"] < summary["permutation_gap"] / 10
    assert summary["local_length"] == pytest.approx(1)


@pytest.mark.parametrize(("low", "high", "middle"), [(0.01, 100, 1), (1, 2, 1.5), (0, 100, 50)])
def test_a_wide_positive_range_gets_logarithmic_colours(low, high, middle):
    ax, values = Figure().add_subplot(), np.linspace(low, high, 25).reshape(5, 5)
    _surface(ax, Surface("plane", "objective", np.arange(5), values, [(0, 0)]))
    assert ax.collections[0].norm(middle) == pytest.approx(0.5)


def test_logistic_regression_is_convex(linear, evaluate):
    summary = evaluate(
        linear, "analysis=landscape analysis.points=9 analysis.radius=10 analysis.limit=null"
    ).summary
    assert summary["local_nonconvexity"] == 0 < summary["local_range"]
    assert summary["local_plane"]["objective"][4][4] == pytest.approx(linear.results["objective"])
    assert "permutation plane needs" in summary["warnings"][0]
