"""Answer HTTP requests with a model, or with whichever version of a store is current."""
