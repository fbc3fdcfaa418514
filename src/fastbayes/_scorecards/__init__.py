"""The model behind `WeightedNB`: a sum of tables over columns and pairs of columns."""
