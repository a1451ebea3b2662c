"""From held-out scores to a threshold that keeps a budget, and the bound that goes with it."""
