"""Model-written mail for the starter model, and the code that makes messages of it."""
