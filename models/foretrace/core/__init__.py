"""Errors, limits, array types, durations and file output, used by every other package."""
