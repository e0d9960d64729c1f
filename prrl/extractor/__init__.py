"""The relation classifier: sentence encoders, bag attention, TransE and training."""
