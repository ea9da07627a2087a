"""Find the training rows that are probably mislabelled, and the classes that are hard to tell apart."""
