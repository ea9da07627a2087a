"""The tasks. Each reads files, writes files and returns a small summary; none imports Dask."""
