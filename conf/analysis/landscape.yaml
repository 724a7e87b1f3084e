# The objective on the permutation plane and on a local plane, with a measure of non-convexity.
_target_: learnlab.analysis.landscape.Landscape
points: 21  # along each side of the grid; one more than a multiple of 4
radius: 1.0  # the length of the local plane's two directions
limit: 1000  # use only the first training examples; null for all
seed: 0
