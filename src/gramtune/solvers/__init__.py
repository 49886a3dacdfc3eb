"""The ridge path and the SVM dual: arrays in, arrays out."""
