"""What users and administrators have: rules, contacts, digests, sending accounts and tokens."""
