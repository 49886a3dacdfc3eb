"""Counting a fixed vocabulary in new texts, as a compact model does."""
