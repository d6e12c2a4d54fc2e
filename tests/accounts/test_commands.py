import io

import pytest
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command

from ledger.reading import read_events
from tests.support.cast import Api


def run(cast, *arguments):
    output = io.StringIO()
    call_command(*arguments, tenant=cast.tenant.slug, stdout=output)
    return output.getvalue().strip()


def test_a_token_works_until_it_is_revoked_and_its_secret_is_never_stored(cast):
    secret = run(cast, "token", "--name", "Shop")
    assert Api(secret).get("sessions").status_code == 200
    assert not any(secret.encode() in event.stored.body for event in read_events(str(cast.tenant.id)))
    run(cast, "token", "--revoke", run(cast, "token", "--list").splitlines()[-1].split()[0])
    assert Api(secret).get("sessions").status_code == 401


def test_a_member_is_added_and_their_roles_are_changed_in_the_tenants_stream(cast):
    username = f"kim-{cast.tenant.slug}"
    password = run(cast, "member", username, "--roles", "Supervisor, finance").split()[-1]
    assert User.objects.get(username=username).check_password(password)
    run(cast, "member", username, "--roles", "")
    changes = [
        event.body["roles"] for event in read_events(str(cast.tenant.id)) if event.header.kind == "roles.set"
    ]
    assert changes == [["finance", "supervisor"], []]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["token", "--scopes", "read,sign"], "no scope 'sign'"),
        (["token", "--revoke", "nope"], "No token"),
        (["token", "--revoke", ""], "No token"),
        (["member", "nobody-here", "--roles", "admin", "--recover"], "no member 'nobody-here'"),
        (["member", "kim lee", "--roles", "support"], "valid username"),
        (["member", "kim", "--roles", "a b"], "not a usable name"),
    ],
)
def test_a_bad_argument_is_named(cast, arguments, words):
    with pytest.raises(CommandError, match=words):
        run(cast, *arguments)


def test_another_tenants_member_cannot_be_changed(cast):
    with pytest.raises(CommandError, match="already exists"):
        run(cast, "member", cast.outsiders.supervisor.user.username, "--roles", "")
