"""The verdict log: each message's verdict and copies, how it is found, and what became of it."""
