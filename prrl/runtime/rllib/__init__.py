"""Bag selection as an RLlib environment, module and algorithms."""
