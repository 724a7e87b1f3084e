"""AdaBoost and SelfieBoost."""
