"""The default recipe for text and sparse rows: a code over groups of classes, whose shortlist is ranked again."""
