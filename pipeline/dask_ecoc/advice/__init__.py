"""How far features can be compressed: their geometry, and the choice among measured dimensions."""
