"""What the grouped recipe adds to the code: an index, a profile and an expert for each class, and their blend."""
