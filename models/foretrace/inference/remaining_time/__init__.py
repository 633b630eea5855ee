"""Remaining-time distributions, and timestamps for predicted steps."""
