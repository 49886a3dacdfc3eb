"""What is predicted and how it is scored: the targets and their codes, the holdout, the folds and the metrics."""
