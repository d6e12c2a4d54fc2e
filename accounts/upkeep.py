from accounts.idempotency import forget_expired_replies
from accounts.rates import forget_closed_windows
from ledger.chores import register_chore


def register() -> None:
    register_chore(forget_expired_replies, 60)
    register_chore(forget_closed_windows, 60)
