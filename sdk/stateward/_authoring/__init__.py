"""What workflow authors write, and its compilation to a manifest."""
