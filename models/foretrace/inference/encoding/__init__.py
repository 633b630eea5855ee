"""Encode requests and logs as batches, and batches as model features."""
