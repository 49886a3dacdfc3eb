"""Four stages follow the search: `select` the trials, `fit` the model, `evaluate` it and `write` its files."""
