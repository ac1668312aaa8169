"""Server-side state, both shared and per viewer."""
