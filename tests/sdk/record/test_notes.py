import json

import pytest

from stateward import RuleViolation
from stateward._record.notes import NoteKey, sign_note, split_note
from stateward._record.signatures import SigningKey
from tests.support.data import public_data


def test_the_published_note():
    example = json.loads(public_data("vectors/signed-note/example.json").read_text())
    key, note = NoteKey.read(example["verifier_key"]), example["note"]
    assert key.signed(note)
    assert split_note(note)[0] == example["text"]
    assert not key.signed(note.replace("example message", "example massage"))
    assert not NoteKey(key.name, SigningKey().public).signed(note)


def test_a_witness_may_add_a_line_and_cannot_stand_in_for_the_key():
    ours, witness = SigningKey(), SigningKey()
    theirs = sign_note("Text\n", "witness", witness)
    both = theirs + split_note(sign_note("Text\n", "log", ours))[1][0] + "\n"
    assert NoteKey("log", ours.public).signed(both)
    assert not NoteKey("log", ours.public).signed(theirs)
    assert not NoteKey("log", witness.public).signed(theirs)


@pytest.mark.parametrize("text", ["", "Text\n", "Text\n\n", "Text\n\n- log AAAA\n", "A\x1b\n\n— log AAAA\n"])
def test_what_is_not_a_note(text):
    with pytest.raises(RuleViolation, match="not a signed note"):
        split_note(text)


def test_a_key_with_a_slip_in_it_is_refused():
    text = str(NoteKey("log", SigningKey().public))
    assert str(NoteKey.read(text)) == text
    for wrong in ("", text[:-1], "x" + text, text.replace("+A", "+B", 1)):
        with pytest.raises(RuleViolation, match="not one"):
            NoteKey.read(wrong)
