"""The schema, training examples and case split of an event log."""
