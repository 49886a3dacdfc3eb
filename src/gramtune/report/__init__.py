"""What is said of a finished study: its summary, figures and tables, and one HTML page."""
