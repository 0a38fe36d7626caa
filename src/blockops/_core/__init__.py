"""Checks of arguments, and the types that need no kernel. It imports no other part of blockops."""
