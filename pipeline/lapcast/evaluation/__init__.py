"""Scoring, experiments and audits. Nothing that serves a forecast imports this package."""
