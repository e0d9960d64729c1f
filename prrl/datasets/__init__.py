"""Generated corpora for the demo and the tests."""
