"""Classification with very many classes by error-correcting output codes, on Dask."""
