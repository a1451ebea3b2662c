"""Deleting across all tables: by age, or all of one user or domain."""
