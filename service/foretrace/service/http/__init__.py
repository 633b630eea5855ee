"""HTTP infrastructure: protocol, middleware, authorization and error handlers."""
