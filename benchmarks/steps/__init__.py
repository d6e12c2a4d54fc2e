"""What one step costs, beside a bare insert-and-commit."""
