"""The HTTP client: what it does, written once, and the two ways of carrying that out."""
