"""Which classes resemble a sparse row, or each other: class profiles, an inverted index, and nearest neighbours."""
