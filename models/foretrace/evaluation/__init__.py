"""Prediction metrics against observed outcomes, for training, `evaluate` and live feedback."""
