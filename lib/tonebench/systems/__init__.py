"""What is evaluated: anything that turns clips into predictions.

`system.py` says how to write a system, and `registry.py` lists the kinds that a user can name.
"""
