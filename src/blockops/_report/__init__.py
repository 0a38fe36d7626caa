"""The parts of `python -m blockops`."""
