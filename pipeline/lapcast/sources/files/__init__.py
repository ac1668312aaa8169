"""Readers for laps files, table directories, race files, recordings and forecasts."""
