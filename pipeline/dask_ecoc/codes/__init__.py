"""Binary codes, the assignment of their words to classes, and their decoders."""
