"""The stages and estimates that more than one recipe uses."""
