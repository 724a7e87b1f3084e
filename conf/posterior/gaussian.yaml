# Trains a Gaussian distribution over the weights on a PAC-Bayes bound, for analysis=pac_bayes.
_target_: learnlab.lectures.bounds.gaussian.Gaussian
deviation: 0.1  # at the start, as a multiple of the size of each array's first weights
prior_examples: 0.0  # the share of the training examples from which the prior is learnt; they are no evidence
prior_steps: 0.0  # the share of the steps that are spent on that
spread: null  # scales each batch's logits to this root mean square, so that their growth cannot starve the gradient
