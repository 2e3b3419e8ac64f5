"""Corpus preparation and settings: `python -m recipes.<name> --corpus DIR --out DIR`."""
