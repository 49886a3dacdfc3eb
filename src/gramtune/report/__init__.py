"""What a study found, as figures, tables and one HTML page."""
