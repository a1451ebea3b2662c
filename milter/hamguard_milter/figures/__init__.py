"""Rates and charts, as commands, the console and reports show them."""
