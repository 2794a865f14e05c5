"""Frames to boxes and masks."""
