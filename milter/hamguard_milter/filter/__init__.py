"""From a message to its verdict, and from the verdict to the headers and the log."""
