"""From what users hold to validated rows, labels and weights."""
