"""What all nodes agree on: the live model and revisions, the budgets, and when shared jobs ran."""
