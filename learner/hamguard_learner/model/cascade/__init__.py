"""The default classifier: words for all mail, then a second look at the doubtful."""
