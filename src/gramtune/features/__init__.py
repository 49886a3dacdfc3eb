"""A model's inputs: n-gram counts and their tf-idf weights, fixed vocabularies, embeddings and side columns."""
