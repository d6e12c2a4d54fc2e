from accounts.roster import Projection, register_projection
from audit.trail import session_entries, tenant_entries
from sessions.commits import Follower, register_follower


def register() -> None:
    register_follower(
        Follower(
            session_entries.wants,
            session_entries.write,
            session_entries.clear,
            headers_suffice=True,
            sees_routine=True,
        )
    )
    register_projection(Projection(tenant_entries.write, session_entries.clear))
