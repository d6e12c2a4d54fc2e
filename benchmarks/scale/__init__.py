"""How the console's pages, and an idle worker, fare with ten times the data."""
