"""The processes of `hamguard serve`."""
