"""Boxes and poses to the object map."""
