"""Tyre compounds, stints and the relative pace of wet-weather tyres."""
