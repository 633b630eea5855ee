"""Conformance checking of a Petri net against a log or a model's variants: alignments, metrics and diagnostics."""
