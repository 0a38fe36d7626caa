"""Batches of sparse blocks."""
