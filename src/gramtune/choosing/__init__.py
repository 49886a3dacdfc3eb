"""Choosing which texts of a pool to label next."""
