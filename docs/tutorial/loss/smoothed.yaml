# Cross-entropy with label smoothing.
_target_: smoothed.Smoothed
amount: 0.1
