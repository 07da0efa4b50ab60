"""Pairs as bytes: their encodings, the writer and the sorter, and the loops that run for each record."""
