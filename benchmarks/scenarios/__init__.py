"""What happens to the budget in ordinary life. `tests/scenarios` runs the same code on less mail."""
