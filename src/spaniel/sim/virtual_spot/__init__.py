"""The simulated Spot behind the real one's gRPC API."""
