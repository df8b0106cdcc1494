"""Handlers and metrics for MONAI's trainer and evaluator."""
