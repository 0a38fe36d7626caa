"""The one description of each operation, from which every front end runs it."""
