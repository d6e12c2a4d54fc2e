"""The embedded PostgreSQL: a private cluster in the data folder, run for as long as a command needs it."""
