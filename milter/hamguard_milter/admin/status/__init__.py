"""Is it working? What `hamguard status` and the console's overview say."""
