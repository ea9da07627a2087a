"""Learning from dense rows: sufficient statistics, one solve for all columns, fitted decoding, and experts."""
