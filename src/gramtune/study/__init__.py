"""A study file with every key resolved, and the commands that work on it."""
