import pytest

from examples import bookings


@pytest.mark.parametrize(("minutes", "status"), [(15, "cancelled"), (-1, "booked")])
def test_a_change_lasts_a_while_and_then_the_booking_is_as_new(monkeypatch, minutes, status):
    monkeypatch.setattr(bookings, "MINUTES_A_CHANGE_LASTS", minutes)
    bookings.update_once("key", "BK1001", "Cancelled", status="cancelled")
    assert bookings.booking("BK1001")["status"] == status
