"""The benchmarks, a folder each.

A folder's `__init__.py` exports the steps that the notebook of the same name joins, and its
`report.py` has `build_report`, which turns the run's record into panels. Importing either must not
import torch, so that a saved run opens without it.
"""
