"""Unsupervised labelling of the facts that each text mentions."""
