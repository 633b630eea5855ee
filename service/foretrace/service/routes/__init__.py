"""HTTP routes, with one module per resource."""
