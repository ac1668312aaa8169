"""Loopback mocks of the open archive and Jolpica, for tests and benchmarks."""
