"""A reviewer's verdict on one statement, and the digests that their key signs."""

from dataclasses import dataclass

from stateward import _limits as limits
from stateward._codec import text_within
from stateward._record.signatures import ballot_digest, note_digest


@dataclass(frozen=True, kw_only=True)
class Ballot:
    verdict: str
    reason: str = ""
    """For colleagues and auditors."""
    message: str = ""
    """For the agent, which may pass it to the customer."""
    seen: int = 0
    """The last customer message that the signer acknowledges."""
    edit: str = ""
    """With the verdict "edit", JSON: a Gate's new value, or a list of each call's new arguments."""

    def __post_init__(self) -> None:
        text_within(self.reason, limits.REASON_CHARACTERS, "The reason")
        text_within(self.message, limits.REASON_CHARACTERS, "The message")
        text_within(self.edit, limits.VALUE_BYTES, "The edit")

    def note(self, salt: str) -> str:
        return note_digest(salt, self.seen, self.reason, self.message, self.edit)

    def digests(self, statement: str, salt: str, signer: str) -> tuple[str, ...]:
        return (ballot_digest(statement, self.verdict, signer, self.note(salt)),)
