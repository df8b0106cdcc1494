"""Predictions of a trained network, and the concepts behind them."""
