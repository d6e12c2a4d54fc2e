from io import BytesIO, StringIO
from uuid import uuid4

import pytest
from django.core.management import CommandError, call_command

from audit.export import export_record
from ledger.models import Tenant
from stateward._verifier import Demands, verify
from tests.support.cast import Api
from tests.support.running import run_to_rest


def run(*arguments):
    call_command(*arguments, stdout=(output := StringIO()))
    return output.getvalue().strip()


def test_a_new_tenant_is_listed_runs_sessions_apart_and_verifies(cast):
    slug = f"acme-{uuid4().hex}"
    run("tenant", slug, "--name", "Acme Müller")
    tenant = Tenant.objects.get(slug=slug)
    assert f"{tenant.id}  {slug}  Acme Müller" in run("tenant").splitlines()

    api = Api(run("token", "--tenant", slug))
    session = api.post("sessions", {"workflow": "refund", "inputs": {"message": "INV-1002"}}).data["id"]
    assert run_to_rest(session).status == "completed"
    assert cast.api.get(f"sessions/{session}").status_code == 404
    assert verify(BytesIO(b"".join(export_record(str(tenant.id)))), Demands(strict=True)).sessions == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["default"], "already a tenant"),
        (["Acme Ltd"], "lower-case"),
        (["a" * 51], "up to 50"),
        ([""], "short name"),
        (["--name", "Acme"], "short name"),
        (["acme", "--name", "x" * 201], "The name"),
    ],
)
def test_a_bad_name_is_refused_and_adds_nothing(database, arguments, words):
    before = Tenant.objects.count()
    with pytest.raises(CommandError, match=words) as refusal:
        run("tenant", *arguments)
    assert (refusal.value.returncode, Tenant.objects.count()) == (2, before)
