"""Any other recipe, run on a random projection of the features."""
