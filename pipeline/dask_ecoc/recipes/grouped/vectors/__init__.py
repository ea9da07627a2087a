"""What the grouped recipe learns from rows that have an embedding beside their text."""
