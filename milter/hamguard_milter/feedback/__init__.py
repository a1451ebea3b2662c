"""From people's reports to stored labels."""
