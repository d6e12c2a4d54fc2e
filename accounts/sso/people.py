"""Making a member of whoever the identity provider vouches for, with the roles that their groups give."""

from hashlib import sha256
from typing import Any

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import transaction

from accounts.actions import add_member, set_roles
from accounts.members import shut_out
from accounts.models import SSO_PREFIX, Member, role_named
from ledger.append import lock_stream
from ledger.models import Tenant
from stateward import RuleViolation
from stateward import _limits as limits
from stateward._codec import visible
from stateward._errors import require

ACTOR = "sso"


def roles_in(claims: dict[str, Any]) -> set[str]:
    groups = claims.get(settings.STATEWARD_OIDC_GROUPS_CLAIM)
    groups = groups if isinstance(groups, list) else [groups]
    return {role_named(role) for group, role in settings.STATEWARD_OIDC_ROLES if group in groups}


def admit(id_token: dict[str, Any], userinfo: dict[str, Any]) -> User:
    subject = id_token.get("sub")
    agree = subject and userinfo.get("sub", subject) == subject
    require(agree, "sso", "The identity provider did not say clearly who you are.")
    tenant = Tenant.objects.filter(slug=settings.STATEWARD_OIDC_TENANT).first()
    if tenant is None:
        raise RuleViolation("sso", "The server's STATEWARD_OIDC_TENANT names no tenant. Ask whoever runs it.")
    # Never by name or e-mail, which a person can often choose, and so become someone else.
    identity = f"{tenant.id}\n{settings.STATEWARD_OIDC_ISSUER}\n{subject}".encode(errors="replace")
    member = _up_to_date(tenant, SSO_PREFIX + sha256(identity).hexdigest(), userinfo | id_token)
    if member is None or member.user is None or not member.roles:
        removed = member and member.user and not member.user.is_active
        why = "An admin has removed you. Ask one to bring you back."
        raise RuleViolation(
            "sso", why if removed else "None of your groups has a role here. Ask to be added to one."
        )
    return member.user


@transaction.atomic
def _up_to_date(tenant: Tenant, username: str, claims: dict[str, Any]) -> Member | None:
    lock_stream(str(tenant.id))
    roles, member = (
        roles_in(claims),
        Member.objects.select_related("user").filter(user__username=username).first(),
    )
    if member is None and roles:
        user = User.objects.create(username=username, password=make_password(None))
        member = add_member(tenant, _name_in(claims), roles, user=user, by=ACTOR)
    if member is None or member.user is None or not member.user.is_active:
        return member
    if member.roles and not roles:
        shut_out(member, ACTOR)
    elif roles != set(member.roles):
        set_roles(member, roles, by=ACTOR)
    User.objects.filter(username=username).update(email=_email_in(claims))
    return member


def _name_in(claims: dict[str, Any]) -> str:
    names = (str(claims.get(claim) or "").strip() for claim in ("name", "preferred_username", "email", "sub"))
    return visible(" ".join(next(filter(None, names), "Unnamed").split()))[: limits.LABEL_CHARACTERS]


def _email_in(claims: dict[str, Any]) -> str:
    address = str(claims.get("email") or "")
    try:
        validate_email(address)
    except ValidationError:
        return ""
    return address if len(address) <= 254 and claims.get("email_verified") not in (False, "false") else ""
