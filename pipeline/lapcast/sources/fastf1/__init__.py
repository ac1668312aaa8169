"""Adapter for FastF1's sessions and tables."""
