"""Weak signals about each label, and the model that combines them into the selector's reward."""
