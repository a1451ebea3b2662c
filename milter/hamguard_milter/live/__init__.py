"""What workers score from: the live folder, and what keeps it in step with the store."""
