"""Patterns that match sentences: their language, matching and mining."""
