"""Running tasks, on threads or on a Dask cluster. This is the only folder that imports `distributed`."""
