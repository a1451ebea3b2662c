"""Allow and block rules: what they can say, and finding the few that a message meets among many."""
