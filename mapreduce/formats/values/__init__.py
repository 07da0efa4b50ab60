"""Conversions of single values that several formats share."""
