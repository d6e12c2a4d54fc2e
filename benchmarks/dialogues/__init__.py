"""Labelled dialogues, played through the ledger and the worker. The labels stand in for the model."""
