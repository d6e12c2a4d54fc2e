from decimal import Decimal

from examples import bookings
from examples.airline import airline
from stateward.testing import MemorySession


def booking(reference="BK1001"):
    found = bookings.booking(reference)
    return found["flight"], found["bags"], found["status"]


def test_two_cheap_changes_need_one_confirmation_and_no_supervisor():
    session = MemorySession(airline, {"message": "BK1001: put me on SW103 and add 2 bags"})
    (gate,) = session.gates
    assert [call["preview"]["amount"] for call in gate["calls"]] == [Decimal("45.00"), Decimal("70.00")]
    assert (session.status, booking()) == ("waiting_for_input", ("SW101", 1, "booked"))
    session.confirm()
    assert booking() == ("SW103", 3, "booked")
    session.say("No, thanks")
    assert session.status == "completed"


def test_a_dear_change_needs_a_supervisor_as_well():
    session = MemorySession(airline, {"message": "BK1001: put me on SW105"})
    session.confirm()
    assert (session.status, booking()[0]) == ("waiting_for_approval", "SW101")
    session.approve()
    assert booking()[0] == "SW105"


def test_a_basic_fare_is_denied_before_any_gate():
    session = MemorySession(airline, {"message": "Cancel BK1002"})
    assert (session.gates, session.said) == (
        [],
        ["I could not do that. A basic fare cannot be changed or cancelled."],
    )


def test_a_price_that_changed_during_the_wait_reopens_the_gate():
    session = MemorySession(airline, {"message": "Cancel BK1001"})
    bookings.update_once("elsewhere", "BK1001", "", flight="SW105")
    session.approve()
    assert (session.gates[0]["calls"][0]["preview"]["amount"], booking()[2]) == (Decimal("419.00"), "booked")
    session.approve()
    assert booking()[2] == "cancelled"
