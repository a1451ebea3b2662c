"""What users can see and do on their own page, in their own language."""
