"""Checks: what is found out about a message between parsing and scoring. They may wait, as for a lookup."""
