"""The workload."""

from dataclasses import dataclass

from benchmarks.load.workflows import STEPS_IN_A_TURN


@dataclass(frozen=True)
class Plan:
    pages: int
    steps_a_second: int
    seconds: int

    @property
    def boards(self) -> int:
        return self.pages // 10

    @property
    def inboxes(self) -> int:
        return self.pages // 10

    @property
    def timelines(self) -> int:
        return self.pages - self.boards - self.inboxes

    @property
    def messages_a_second(self) -> float:
        return self.steps_a_second / STEPS_IN_A_TURN

    @property
    def chats(self) -> int:
        """Each has a page on it, and a third of them have two."""
        return max(self.timelines * 3 // 4, 1)
