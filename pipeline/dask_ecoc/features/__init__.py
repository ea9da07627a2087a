"""Rows to feature matrices."""
