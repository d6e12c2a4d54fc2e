"""Moves the server's clock, so that a fixture's gates and tokens never expire."""

from datetime import UTC, datetime, timedelta

from django.utils import timezone

_offset = [timedelta()]


def _now():
    return datetime.now(UTC) + _offset[0]


def move(seconds):
    _offset[0] += timedelta(seconds=seconds)
    timezone.now = _now
