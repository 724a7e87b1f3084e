"""x ~ N(0, I), labelled +1 where u_j.x > tau for all of `count` hidden orthonormal u_j.

tau is the normal quantile of 1 - 2^(-1 / count), which balances the classes.
"""

from statistics import NormalDist

import numpy as np

from learnlab.data.synthetic.base import Generated, Rule
from learnlab.errors import Refusal
from learnlab.settings import Count


class Halfspaces(Generated):
    count: Count

    @property
    def rule_size(self) -> int:
        return self.count

    def rule(self, rng: np.random.RandomState) -> Rule:
        if self.count > self.dim:
            raise Refusal(
                f"dataset.count={self.count} orthogonal halfspaces do not fit in dataset.dim={self.dim}. "
                "Lower it."
            )
        q, r = np.linalg.qr(rng.standard_normal((self.dim, self.count)))
        normals = q * np.sign(r.diagonal())  # the same in every linear algebra library
        tau = NormalDist().inv_cdf(1 - 2 ** (-1 / self.count))
        return lambda x: (x @ normals).min(axis=1) - tau
