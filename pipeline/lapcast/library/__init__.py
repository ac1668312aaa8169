"""On-disk storage of races, results and the calendar."""

from lapcast.library.library import Library

__all__ = ["Library"]
