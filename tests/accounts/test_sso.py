"""Who single sign-on lets in, and as what. tests/browser/test_sso.py speaks the protocol."""

import pytest
from django.test import override_settings

from accounts import members
from accounts.actions import add_key, keys_of
from accounts.sso.people import admit
from config import sso
from config.errors import SetupError
from stateward import RuleViolation
from stateward._record.signatures import SigningKey


@pytest.fixture
def arrive(cast):
    roles = [("finance", "supervisor"), ("it", "admin")]
    with override_settings(STATEWARD_OIDC_ROLES=roles, STATEWARD_OIDC_TENANT=cast.tenant.slug):
        yield (
            lambda *groups, sub="1", **claims: admit({"sub": sub}, {"groups": list(groups), **claims}).member
        )


def test_roles_follow_the_groups_and_losing_all_revokes_the_keys(cast, arrive):
    member = arrive("finance", "golf", name="Ada\n\x00")
    add_key(cast.tenant.id, member.actor, SigningKey().public, "Browser")
    assert (member.roles, arrive("it").id, arrive("it").roles) == (["supervisor"], member.id, ["admin"])
    with pytest.raises(RuleViolation, match="None of your groups"):
        arrive("golf")
    assert not keys_of(member)
    assert arrive("finance").id == member.id


def test_a_name_or_an_address_never_leads_to_another_account(cast, arrive):
    claims = {"preferred_username": cast.admin.user.username, "email": "a@example.com"}
    assert len({cast.admin.member.id, arrive("it", **claims).id, arrive("it", sub="2", **claims).id}) == 3
    with pytest.raises(RuleViolation, match="who you are"):
        admit({"sub": "1"}, {"sub": "2", "groups": ["it"]})


def test_a_group_counts_only_by_its_whole_name(arrive):
    assert admit({"sub": "1"}, {"groups": "it"}).member.roles == ["admin"]
    for groups in ("audit", ["audit"], {"it": False}, None):
        with pytest.raises(RuleViolation, match="None of your groups"):
            admit({"sub": "2"}, {"groups": groups})


def test_the_id_token_outranks_the_userinfo(arrive):
    assert admit({"sub": "1", "groups": ["finance"]}, {"groups": ["it"]}).member.roles == ["supervisor"]


def test_another_provider_with_the_same_subject_is_another_person(arrive):
    first = arrive("it")
    with override_settings(STATEWARD_OIDC_ISSUER="https://other.example"):
        assert arrive("it").id != first.id


@pytest.mark.parametrize(("verified", "kept"), [(True, "a@example.com"), (False, ""), ("false", "")])
def test_no_notice_goes_to_an_unverified_address(arrive, verified, kept):
    user = arrive("it", email="a@example.com", email_verified=verified).user
    user.refresh_from_db()
    assert user.email == kept


def test_whom_an_admin_removed_stays_out_until_one_brings_them_back(cast, arrive):
    member = arrive("finance")
    with pytest.raises(RuleViolation, match="has no password"):
        members.password_link(cast.admin.member, member)
    members.remove(cast.admin.member, member)
    with pytest.raises(RuleViolation, match="has removed you"):
        arrive("finance")
    members.change(cast.admin.member, member, ["support"], None)
    assert arrive("finance").roles == ["supervisor"]


def test_a_role_that_a_policy_names_keeps_its_capitals(arrive, monkeypatch):
    monkeypatch.setenv("STATEWARD_OIDC_ROLES", "board=CFO;board=Supervisor")
    with override_settings(STATEWARD_OIDC_ROLES=sso.roles_of_groups()):
        assert arrive("board").roles == ["CFO", "supervisor"]


def test_the_settings(monkeypatch):
    monkeypatch.setenv("STATEWARD_OIDC_ROLES", "cn=Pay Desk,ou=x = supervisor; it=admin;")
    assert sso.roles_of_groups() == [("cn=Pay Desk,ou=x", "supervisor"), ("it", "admin")]
    monkeypatch.setenv("STATEWARD_OIDC_ROLES", "admin")
    monkeypatch.setenv("STATEWARD_OIDC_ISSUER", "http://id.example.com")
    for read, name in [
        (sso.roles_of_groups, "ROLES"),
        (sso.issuer, "ISSUER"),
        (lambda: sso.providers(""), "CLIENT_ID"),
    ]:
        with pytest.raises(SetupError, match=f"STATEWARD_OIDC_{name}"):
            read()
