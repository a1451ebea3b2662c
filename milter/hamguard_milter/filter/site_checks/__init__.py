"""The checks that need more of the site than its settings: its rules, contacts, keys or store."""
