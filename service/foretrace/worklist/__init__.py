"""Predictions for all cases of a log as a table, for `foretrace predict`, POST /worklist and the Python API."""
