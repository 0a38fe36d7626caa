"""The dropout family."""
