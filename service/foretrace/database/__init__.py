"""The SQLite or PostgreSQL database of version pins, audits, API keys and feedback metrics."""
