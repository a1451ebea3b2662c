"""`hamguard setup`: from a host with Postfix and Dovecot to one that filters."""
