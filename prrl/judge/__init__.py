"""The judge: an entailment model, and optionally a language model or a function, each with a fixed budget."""
