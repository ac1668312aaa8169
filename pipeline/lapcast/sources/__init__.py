"""Adapters for FastF1, the open archive, Jolpica and files. Each normalizes its source's data."""
