"""Which tasks run, and where. The only layer that imports Dask."""
