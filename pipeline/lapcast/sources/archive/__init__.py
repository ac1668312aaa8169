"""Adapter for TracingInsights' open archive of FastF1's tables, which requires no account."""
