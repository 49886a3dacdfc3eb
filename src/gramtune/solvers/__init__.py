"""The numerical fits: arrays in, arrays out."""
