"""The customer's side of a session."""
