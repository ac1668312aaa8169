"""Checks every claim of the product's sentences against the raw tables.

Run `python -m lapcast.evaluation.claims DATA [RACE ...]`. Only `collection` and `__main__` import
the rest of Lapcast: the checker reads plain text and Parquet files, so it cannot share a fault with
the event detectors.
"""
