"""Metrics as pure functions on arrays, and their uncertainty.

To add one, write its function under `@metric(...)` in the module of its kind. It is then scored
with an interval, stored and shown, with no edit elsewhere.
"""

# Importing a module declares its metrics.
from tonebench.metrics import calibration, classification, multilabel, ratings, soft
from tonebench.metrics.registry import METRICS, Metric, declare, metric, metrics_for

__all__ = [
    "METRICS",
    "Metric",
    "calibration",
    "classification",
    "declare",
    "metric",
    "metrics_for",
    "multilabel",
    "ratings",
    "soft",
]
