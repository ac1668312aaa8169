"""Adapter for the Jolpica API, which requires no account."""
