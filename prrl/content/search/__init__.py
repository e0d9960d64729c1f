"""Learns rules from labelled facts with an island-model genetic algorithm."""
