"""From finished trials to a result: `select` the trials, `fit` the model, `evaluate` it and `write` its files."""
