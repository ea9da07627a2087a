"""McVay's method: a codeword for each class, and a binary classifier for each column, trained on streamed rows."""
