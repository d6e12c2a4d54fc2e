from functools import wraps
from typing import Any

from django.http import HttpResponseBase

from accounts.access import MemberRequest, View, forbidden, member_page
from accounts.models import Role


def auditor_page(view: View) -> View:
    @member_page
    @wraps(view)
    def guarded(request: MemberRequest, **route: Any) -> HttpResponseBase:
        if not {Role.AUDITOR, Role.ADMIN} & set(request.member.roles):
            return forbidden(request, "This page is for auditors and admins.")
        return view(request, **route)

    return guarded
