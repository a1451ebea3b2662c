"""Learning from what people do with their mail, in IMAP accounts and Maildirs. Nothing is written to them."""
