"""From users' tables to a corpus with folds."""
