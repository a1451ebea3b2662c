"""Reading other programs' lists. Each line keeps its meaning, or is named with the reason."""
