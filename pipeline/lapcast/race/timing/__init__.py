"""Lap and sector times, and the running order and gaps derived from them."""
