"""The metrics, as scikit-learn defines them, and their bootstrap intervals.

Every function takes a (rows, resamples) matrix of weights and returns one score for each resample. A plain score is
the case of one column, and a whole bootstrap is a few matrix products.
"""
