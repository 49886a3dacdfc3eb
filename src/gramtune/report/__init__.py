"""Reporting a finished study: its summary, figures and tables, and one HTML page."""
