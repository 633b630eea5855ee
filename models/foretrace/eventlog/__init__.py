"""Event log reader: parses files and data frames into an `EventLog` of chronologically ordered cases."""
