"""Distant supervision: a knowledge base and raw text become a labelled corpus."""
