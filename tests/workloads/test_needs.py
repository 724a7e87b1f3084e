"""A method gets the problem that it solves, whatever a user's component claims to be."""

import pytest
from support import OWN, trial_of

from learnlab.errors import Refusal

PENALIZED = f"{OWN} dataset.limit=64 dataset.positive=[0,1,2] regularizer=l2"


@pytest.mark.parametrize("name", ["Elastic", "SparingBiases"])
@pytest.mark.parametrize(
    "method", ["model=linear optimizer=sdca", "model=polynomial optimizer=geco", "model=svm"]
)
def test_a_penalty_that_only_reports_an_l2_weight_is_refused(name, method):
    with pytest.raises(Refusal, match=r"no regularizer but (l1 and )?l2"):
        trial_of(f"{PENALIZED} {method} regularizer.l2._target_=own_parts.{name}")


def test_only_a_true_l2_penalty_and_a_known_loss_get_a_gap():
    def optimum(more):
        return trial_of(f"{PENALIZED} model=linear loss=squared {more}").problem.facts.optimum

    assert optimum("regularizer.l2._target_=own_parts.Ridge") == optimum("") > 0
    assert optimum("regularizer.l2._target_=own_parts.Elastic") is None
    assert optimum("loss._target_=own_parts.Quartic") is None
