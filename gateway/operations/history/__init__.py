"""Shows what an item held, and what it holds now."""
