"""`hamguard doctor`."""
