"""The tasks. Each reads files and writes files, and returns only their names and small summaries."""
