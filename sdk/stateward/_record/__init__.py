"""The stored form of the ledger: events, signatures and exports. docs/format.md describes it."""
