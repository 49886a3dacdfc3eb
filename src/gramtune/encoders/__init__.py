"""Dense inputs: sentence embeddings, a user's own vectors and side columns."""
