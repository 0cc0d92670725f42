"""From panels to the page, the terminal and LaTeX; the run's folder; the notebook runner."""
