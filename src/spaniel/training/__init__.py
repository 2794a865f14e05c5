"""The detection network and its training."""
