# Trains on PGD's examples; on FGSM's with steps=1 and random_start=false.
adversarial:
  _target_: learnlab.regularizers.adversarial.Adversarial
  eps: 0.1  # in raw input units: images run from 0 to 1
  norm: linf  # or l2
  steps: 7
  step: auto  # a step's length, as a multiple of eps; auto is min(1, 2.5 / steps)
  random_start: true
  search:
    eps: {low: 0.005, high: 0.3}
