"""The one agent loop, written over the Model, Store and Clock protocols."""
