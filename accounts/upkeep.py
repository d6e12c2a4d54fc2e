from accounts.idempotency import erase_replies, forget_expired_replies
from accounts.rates import forget_closed_windows
from ledger.chores import register_chore
from ledger.erasing import register_eraser


def register() -> None:
    register_eraser(erase_replies)
    register_chore(forget_expired_replies, 60)
    register_chore(forget_closed_windows, 60)
