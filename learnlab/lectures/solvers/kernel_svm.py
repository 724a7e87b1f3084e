"""The kernel SVM: mean hinge + (weight/2) a'Ma, with an unpenalized bias, one class against the rest.

Whitening by M = U S U' turns it into a linear SVM on the features K(x, centres) U S^(-1/2), which is both
the Nystrom approximation and its preconditioning. scikit-learn's C is 1 / (weight n).
"""

import jax.numpy as jnp
from jax import Array

from learnlab.interfaces import Loss, Schema
from learnlab.lectures.solvers.hinge import OneVsRest, separate
from learnlab.lectures.solvers.kernels import KernelMachine
from learnlab.workloads.solver import Fitting, Solution


class KernelSvm(KernelMachine):
    square_matrices = 7

    def criterion(self, schema: Schema) -> Loss:
        return OneVsRest().prepare(schema)

    def fit(self, problem: Fitting, key: Array) -> Solution:
        centres = self.choose_centres(problem, key)
        spectrum, vectors = jnp.linalg.eigh(self.function(centres, centres))
        sound = spectrum > 16 * jnp.finfo(spectrum.dtype).eps * spectrum[-1]  # the rest is rounding
        basis = vectors * jnp.where(sound, spectrum**-0.5, 0)
        w, b, report = separate(problem, self.rows(problem, centres), basis, self.tolerance, self.iterations)
        return self.solution(centres, basis @ w, b, jnp.sum(w**2, axis=0), report)
