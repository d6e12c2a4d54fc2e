"""Holds the tool calls of an agent framework until a person has signed them. Each module needs its extra."""

from stateward.adapters._held import Held, wait

__all__ = ["Held", "wait"]
