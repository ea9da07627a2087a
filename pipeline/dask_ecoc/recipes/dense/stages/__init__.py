"""The dense recipe's tasks. The algorithms that they run are in the folder above."""
