"""Plain functions that take a connection and return the records of `hamguard_store.records`."""
