"""Readers that turn each file format into a raw table."""
