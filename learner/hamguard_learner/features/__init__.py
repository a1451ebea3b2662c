"""From a parsed message to what the models see of it."""
