"""N-gram features: which n-grams a model uses, their counts and their tf-idf weights."""
