"""From a study file to a `Plan`: the data, tasks, folds and searches that a command works on."""
