"""The rivals' programs. They run in build/rivals, where nothing of this product is installed."""
