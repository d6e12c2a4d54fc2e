"""Example workflows, loaded when STATEWARD_WORKFLOWS is not set. Everyone and everything in them is fictional."""
