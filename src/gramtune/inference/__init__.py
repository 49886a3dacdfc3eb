"""Applying a saved model. Nothing here imports the search or the report."""
