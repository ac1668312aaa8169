"""Benchmarks of every interface: one module per area, each with `iter_timings`."""
