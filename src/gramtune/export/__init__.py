"""The exported model: one vocabulary and one matrix of weights that stand for an ensemble, with no training text."""
