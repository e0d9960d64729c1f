"""The public functions: each reads, runs and writes."""
