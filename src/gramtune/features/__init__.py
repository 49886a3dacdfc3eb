"""N-gram counting, done once, and the tf-idf weighting of each training part."""
