"""What is learned from and what comes of it: samples, their labels, synced mailboxes and models."""
