"""Turn what users pass as X, y and weights into validated rows, labels and weights."""
