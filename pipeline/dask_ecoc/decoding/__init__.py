"""From the columns' outputs to a shortlist of classes."""
