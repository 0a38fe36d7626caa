"""Layers: the functions, with the state that training needs."""
