"""Survival analysis: Kaplan-Meier, censoring, piecewise CDFs and the business calendar."""
