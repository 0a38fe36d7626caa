"""Dense pooling."""
