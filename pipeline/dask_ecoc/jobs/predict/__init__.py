"""Write a saved model's answers for an input of any size."""
