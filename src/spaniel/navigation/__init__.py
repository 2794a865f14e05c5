"""Maps of the floor, viewpoints and paths."""
