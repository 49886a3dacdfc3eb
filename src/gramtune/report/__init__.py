"""Showing an evaluation: the HTML page, its advice, and the tables of `compare`. No score is computed here."""
