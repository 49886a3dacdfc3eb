"""Choosing the next parameters, and the trials to prune."""
