"""k-means on mini-batches."""
