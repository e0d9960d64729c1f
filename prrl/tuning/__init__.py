"""Sweeps of the selector, the classifier and the rule search, on Ray Tune."""
