"""The processes of `hamguard serve`, and how they are wired together."""
