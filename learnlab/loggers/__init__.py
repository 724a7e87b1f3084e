"""Live loggers, which mirror metrics.csv to an experiment tracker while a run trains."""
