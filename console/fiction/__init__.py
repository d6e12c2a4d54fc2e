"""The demo's fictional traffic: a few days of history, and sessions that keep arriving."""
