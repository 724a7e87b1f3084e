# Few examples, noisy labels, an attack and a repeated text, with nine regularizers whose results are stored.
workloads: [few_examples, noisy_labels, robust_mlp, repeated_text]
budget: 16
methods:
  none: [regularizer=none]
  weight_decay:
    - optimizer.spare_vectors=true
    - optimizer.search.weight_decay.low=0.1
    - optimizer.search.weight_decay.high=30
    - ++optimizer.search.weight_decay.expands=[low,high]
    - optimizer.search.lr.low=0.001
    - optimizer.search.lr.high=0.3
    - ++optimizer.search.lr.expands=[low,high]
  dropout: [regularizer=dropout]
  label_smoothing: [regularizer=label_smoothing]
  mixup: [regularizer=mixup]
  cutout: [regularizer=cutout]
  sam: [regularizer=sam]
  input_gradient: [regularizer=input_gradient]
  adversarial: [regularizer=adversarial, regularizer.adversarial.steps=3]
