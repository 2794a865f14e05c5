"""The public functions: the one place that wires robots, methods and listeners together."""
