"""What all estimators share: arguments, fitted state, and lazy answers on Dask."""
