"""From rows as they were read to the matrix that is learned from."""
