"""The bch recipe's code, with a column learner that needs all rows in memory at once."""
