"""Four stages follow the search: `select` the trials, `fit` the model, `evaluate` it and `write` its files.

`publish` then puts the files of all results in place together.
"""
