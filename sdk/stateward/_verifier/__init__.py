"""Checks an export with nothing but its own bytes: the chains, the log, the signatures, and `apply`'s rules."""

from stateward._verifier.demands import Demands, read_earlier, read_trusted_key
from stateward._verifier.lines import VerificationFailed
from stateward._verifier.report import Report
from stateward._verifier.whole import verify

__all__ = ["Demands", "Report", "VerificationFailed", "read_earlier", "read_trusted_key", "verify"]
