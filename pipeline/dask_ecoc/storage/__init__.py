"""Files at any fsspec URL: atomic writes, checksums, and the work folder."""
