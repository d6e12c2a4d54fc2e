import io
import subprocess
import sys
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command

from accounts.actions import revoke_key, set_roles
from examples.refund import refund
from stateward._verifier import verify
from tests.audit.records import exported
from tests.support.cast import open_gate
from tests.support.running import run_to_rest

AWKWARD = (
    b'{"text":"a\\u0000b<script>alert(1)</script>","whole":9223372036854775807,"exact":[0.1,19.90],'
    b'"when":"2026-03-01T09:30:00+05:30","anything":[18446744073709551615,1.10]}'
)


def start_echo(cast, given):
    return cast.api.post("sessions", b'{"workflow":"echo","inputs":{"given":%b}}' % given)


def test_awkward_values_survive_from_input_through_a_tool_to_the_export(cast):
    session = run_to_rest(start_echo(cast, AWKWARD).data["id"])
    gate = open_gate(session)
    assert AWKWARD.decode() in gate.text
    cast.supervisor.sign(gate, reason="a\0b")
    assert run_to_rest(session.pk).status == "completed"
    assert cast.api.get(f"sessions/{session.pk}").content.count(AWKWARD) == 2
    export = exported(cast)
    assert (
        export.count(AWKWARD.replace(b"\\", b"\\\\").replace(b'"', b'\\"')) == 3
    )  # input, intent and result
    assert verify(io.BytesIO(export)).gated_effects == 1


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (b'{"text":"\\ud800"}', "lone surrogate"),
        (b'{"exact":[NaN]}', "NaN"),
        (b'{"exact":["NaN"]}', "finite"),
        (b'{"anything":-Infinity}', "Infinity"),
        (b'{"whole":18446744073709551616}', "more than 64 bits"),
    ],
)
def test_values_that_cannot_survive_are_refused(cast, given, words):
    response = start_echo(cast, given)
    assert response.status_code == 422
    assert words in response.data["detail"]


def test_a_signature_still_verifies_after_its_key_and_role_are_gone(cast):
    session = cast.start(refund, message="INV-1001")
    cast.supervisor.sign(open_gate(session))
    run_to_rest(session.pk)
    revoke_key(cast.supervisor.stored_key)
    set_roles(cast.supervisor.member, [])
    report = verify(io.BytesIO(exported(cast)))
    assert (report.sessions, report.signatures, report.gated_effects, report.endings) == (1, 2, 1, 1)


def test_an_export_holds_nothing_of_another_tenant(cast):
    other = cast.outsiders.start(refund, message="Their own words")
    cast.start(refund, message="Hello")
    export = exported(cast).decode()
    assert "Hello" in export
    assert not any(str(foreign) in export for foreign in ("Their own words", other.pk, other.tenant_id))


def test_the_file_is_private_and_verifies_without_django(cast, tmp_path):
    cast.start(refund, message="INV-1002")
    call_command("export", output=tmp_path / "out.jsonl", tenant=cast.tenant.slug)
    assert (tmp_path / "out.jsonl").stat().st_mode & 0o077 == 0
    program = "import sys; sys.modules['django'] = None; from stateward._cli import main; sys.exit(main())"
    result = subprocess.run([sys.executable, "-c", program, "verify", tmp_path / "out.jsonl"], check=False)
    assert result.returncode == 0


def test_a_place_that_cannot_be_written_is_named(cast, tmp_path):
    for output in (tmp_path, Path(tmp_path, "missing", "out.jsonl")):
        with pytest.raises(CommandError, match="Cannot write"):
            call_command("export", output=output, tenant=cast.tenant.slug)
