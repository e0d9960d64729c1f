"""Metrics of verdicts and of extracted facts."""
