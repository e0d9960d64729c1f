"""Corpus formats that are more than a table of records: one module each, listed in `registry`."""
