"""What the functions on dense arrays are made of."""
