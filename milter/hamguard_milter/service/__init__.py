"""What hamguard decides and remembers, whichever way a message or a report came in."""
