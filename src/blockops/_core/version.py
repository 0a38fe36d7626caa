"""The version. It is in the source, as a copied or frozen package has no metadata to read it from."""

VERSION = "0.2.0"
