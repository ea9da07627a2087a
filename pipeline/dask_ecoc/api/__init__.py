"""What a Python program calls: a model, and rows that it holds in memory or in Dask collections."""
