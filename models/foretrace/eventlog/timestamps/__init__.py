"""Parsing of timestamp columns: text and numeric formats, time zones and clock changes."""
