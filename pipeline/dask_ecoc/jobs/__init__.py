"""What a user can ask for, a file or folder each. Start at `train`."""
