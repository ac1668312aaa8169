"""The dashboard and the command line, which present what the `lapcast` package computes."""
