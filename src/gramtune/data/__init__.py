"""From users' tables to a corpus of documents, and from predictions back to tables."""
