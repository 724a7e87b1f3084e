import itertools

import numpy as np
import pytest

from learnlab import Refusal
from learnlab.theory.colouring import classify, decode, encode, fit, sample
from learnlab.theory.networks import Affine

PAIRS = list(itertools.combinations(range(5), 2))


def is_proper(colours, edges):
    return all(colours[i] != colours[j] for i, j in edges)


def test_the_sample_of_one_edge():
    x, y = sample(2, [(0, 1)])
    assert x.tolist() == [[0, 0], [1, 0], [0, 1], [1, 1]]
    assert y.tolist() == [1, -1, -1, 1]


def test_a_colouring_fits_exactly_when_it_is_proper():
    edges = [(0, 1), (1, 2), (2, 3), (3, 4), (4, 0)]
    x, y = sample(5, edges)
    for colours in itertools.product(range(3), repeat=5):
        assert np.array_equal(classify(encode(colours), x), y) == is_proper(colours, edges)
        np.testing.assert_array_equal(decode(encode(colours)), np.unique(colours, return_inverse=True)[1])


def test_three_halfspaces_fit_exactly_the_three_colourable_graphs():
    rng, answers = np.random.default_rng(0), []
    for _ in range(40):
        edges = [pair for pair in PAIRS if rng.random() < 0.7]
        x, y = sample(5, edges)
        found = fit(x, y, 3)
        answers.append(any(is_proper(colours, edges) for colours in itertools.product(range(3), repeat=5)))
        assert (found is not None) == answers[-1]
        if found:
            np.testing.assert_array_equal(classify(found, x), y)
            assert is_proper(decode(found), edges)
            assert decode(found).max() < 3
    assert 5 < sum(answers) < 35


def test_an_improper_fit_decides_nothing_about_three_colours():
    x, y = sample(4, list(itertools.combinations(range(4), 2)))
    assert fit(x, y, 3) is None
    np.testing.assert_array_equal(classify(fit(x, y, 6), x), y)


def test_refusals():
    with pytest.raises(Refusal, match="two different vertices"):
        sample(3, [(0, 3)])
    with pytest.raises(Refusal, match="not 13"):
        fit(*sample(13, []), 3)
    with pytest.raises(Refusal, match="vertex 0"):
        decode(Affine(np.ones((2, 1)), np.ones(1)))
