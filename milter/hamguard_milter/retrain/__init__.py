"""When and how a new model is made, and which version is live."""
