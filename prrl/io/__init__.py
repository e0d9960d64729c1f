"""Files and URIs: readers, tables, configs, atomic outputs and checkpoints."""
