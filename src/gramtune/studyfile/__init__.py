"""The syntax of a study file."""
