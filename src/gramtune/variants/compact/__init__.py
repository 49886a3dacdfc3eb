"""The model that ships: trials of linear variants on one shared list of n-grams, so that their weights add up."""
