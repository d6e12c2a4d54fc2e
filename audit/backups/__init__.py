"""Backups of the database, the artifacts and the keys, and what follows a restore."""
