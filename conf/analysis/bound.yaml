# Generalization bounds: a Rademacher margin bound from training data, and Hoeffding's from test data.
_target_: learnlab.lectures.bounds.bound.Bound
delta: 0.05  # the chance that a bound fails
sign_examples: 1000  # training inputs on which the model is fitted to random signs
sign_steps: 500  # steps of that fit; 0 leaves it out
seed: 0
