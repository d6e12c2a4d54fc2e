"""A small invented data set, with the oddities that the public one lacks."""

import json

LONG = "9 Zeppelin charters & tours of the upper atmosphere, "
NORTH, SOUTH, KILN = LONG + "north", LONG + "south", "person"


def service(name):
    intents = [
        {"name": "finish", "is_transactional": False, "optional_slots": {"day": "dontcare"}},
        {"name": "Book it!", "is_transactional": True, "required_slots": ["day"]},
    ]
    return {"service_name": name, "slots": [{"name": "day"}, {"name": "größe"}], "intents": intents}


def user(words, *frames):
    states = [
        {"service": name, "state": {"active_intent": intent, "slot_values": values}}
        for name, intent, values in frames
    ]
    return {"speaker": "USER", "utterance": words, "frames": states}


def system(words, name, method=None, act="INFORM"):
    frame = {"service": name, "actions": [{"act": act}]}
    if method:
        frame |= {"service_call": {"method": method, "parameters": {"day": "Monday"}}, "service_results": []}
    return {"speaker": "SYSTEM", "utterance": words, "frames": [frame]}


MONDAY = {"day": ["Monday"]}
SCHEMA = [service(name) for name in (NORTH, SOUTH, KILN)]
TURNS = [
    user("A large one on Monday", (NORTH, "finish", MONDAY | {"größe": ["large"], "intent": ["unlisted"]})),
    system("There is one.", NORTH, "finish"),
    user("Any size. Book it.", (NORTH, "Book it!", MONDAY)),
    system("That failed.", NORTH, "Book it!", "NOTIFY_FAILURE"),
    user("Try again.", (NORTH, "Book it!", MONDAY)),
    system("Booked.", NORTH, "Book it!"),
    user(
        "South too, and a kiln.", (SOUTH, "Book it!", MONDAY), (KILN, "finish", {}), (NORTH, "NONE", MONDAY)
    ),
    system("Booked.", SOUTH, "Book it!"),
]
DIALOGUES = [
    {"dialogue_id": "long", "turns": TURNS},
    {"dialogue_id": "cut short", "turns": [user("A kiln, café-sized", (KILN, "finish", {"größe": ["2"]}))]},
]


def write(folder, schema=SCHEMA, dialogues=DIALOGUES):
    (folder / "schema.json").write_text(json.dumps(schema))
    (folder / "dialogues.jsonl").write_text("".join(json.dumps(each) + "\n" for each in dialogues))
    return folder
