"""One self-contained HTML page about a model. Start at `page`."""
