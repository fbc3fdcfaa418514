"""The detector that is used when no `estimator` is given."""
