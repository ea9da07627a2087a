"""Say how far features can be compressed: from their geometry, and from models trained on a sample."""
