"""DKIM signatures and ARC seals of our own."""
