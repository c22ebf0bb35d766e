"""Forecasts of when waiting jobs start, and backtests of those forecasts."""
