"""The rule language: conditions, rule files, their parser and their evaluator."""
