"""Binary codes, groupings of the classes, and the assignment of words to them."""
