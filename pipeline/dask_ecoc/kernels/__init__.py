"""How hot loops are compiled, and the array types and small kernels that every layer shares."""
