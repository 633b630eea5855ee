"""From a raw table to ordered steps: column mapping, merging, sorting and lifecycle filtering."""
