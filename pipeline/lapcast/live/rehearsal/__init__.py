"""Serve a stored race or recording on localhost in F1's live timing protocol."""
