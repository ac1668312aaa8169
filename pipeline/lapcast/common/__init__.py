"""Shared utilities: errors, progress callbacks, paths, arrays, table schemas and file storage."""
