"""Errors, formatting, digests, devices, progress bars and keyed random numbers."""
