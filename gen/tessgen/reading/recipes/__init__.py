"""Read a recipe."""
