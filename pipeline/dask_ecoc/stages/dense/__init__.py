"""The tasks of the dense path."""
