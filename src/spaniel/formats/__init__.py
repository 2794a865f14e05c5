"""The files that Spaniel reads and writes."""
