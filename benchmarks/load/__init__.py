"""How late steps and pages are, with many pages open and steps arriving at a fixed rate."""
