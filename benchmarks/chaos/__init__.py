"""Runs the production shape on loopback, breaks its parts, and judges what is left."""
