"""The recipe for dense rows: sufficient statistics, one solve for all columns, fitted decoding, and experts."""
