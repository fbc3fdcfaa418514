"""How a table is read for a scorecard."""
