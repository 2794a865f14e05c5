"""The behaviour tree, its settings, its events and its state."""
