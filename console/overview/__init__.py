"""The overview: how sessions, decisions and dependencies are doing."""
