"""Logs, Prometheus metrics, feedback and drift detection."""
