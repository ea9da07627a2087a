"""A trained model: its parts and their roles, the format that it is saved in, and prediction."""
