"""Replays the seeds of `make fuzz`, and every input with which it has found a fault."""

from pathlib import Path

import pytest

from tests.fuzz import targets

FINDS = sorted(Path(__file__).with_name("finds").glob("*-*"))


@pytest.mark.parametrize("target", targets.SEEDS, ids=lambda target: target.__name__)
def test_each_seed_is_read_or_clearly_refused(target):
    for seed in targets.SEEDS[target]:
        target(seed)


@pytest.mark.parametrize("find", FINDS, ids=lambda find: find.name[:40])
def test_what_was_found_is_now_read_or_clearly_refused(find):
    getattr(targets, find.name.partition("-")[0])(find.read_bytes())
