"""Measurements of speed and size. docs/performance.md has the current figures."""
