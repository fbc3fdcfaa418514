"""The starting centres of k-means: random rows, or greedy k-means++."""
