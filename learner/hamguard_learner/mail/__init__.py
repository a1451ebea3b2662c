"""From the bytes of a message to its header, parts and visible text; and the files that hold messages."""
