"""The model families. Nothing outside this package branches on the name of a variant."""
