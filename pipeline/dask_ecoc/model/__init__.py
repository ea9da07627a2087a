"""A model is a list of typed, versioned parts."""
