"""Read Dask collections where they are."""
