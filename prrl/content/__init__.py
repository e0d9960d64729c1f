"""Content selection: from records and texts to rules that say which facts are worth saying."""
