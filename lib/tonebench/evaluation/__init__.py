"""From systems or their files to predictions, and from predictions to scores and comparisons."""
