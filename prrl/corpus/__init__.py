"""Labelled sentences as Arrow columns: readers, tokens, bags and a generator."""
