from accounts import roster
from audit.trail import session_entries, tenant_entries
from sessions.commits import Projection, register_projection


def register() -> None:
    register_projection(
        Projection(
            session_entries.writes,
            session_entries.clear,
            headers_suffice=True,
            sees_routine=session_entries.is_a_gated_effect,
        )
    )
    roster.register_projection(roster.Projection(tenant_entries.write, session_entries.clear))
