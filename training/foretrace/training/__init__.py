"""Offline training: builds a model bundle from an event log."""
