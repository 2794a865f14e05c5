"""Benchmark suites and their runner."""
