"""The exported model: one vocabulary and one matrix of weights that approximate an ensemble, with no training text."""
