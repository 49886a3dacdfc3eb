"""Exact counts of every n-gram of the training texts, which all trials share."""
