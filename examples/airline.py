"""An airline's agent. Each change is previewed with its price; the customer confirms, or a supervisor signs."""

from decimal import Decimal
from sqlite3 import Row
from typing import Annotated

from pydantic import BaseModel, Field

from examples import bookings
from examples.scripted.airline import AIRLINE
from stateward import (
    COMPLETED,
    PERSON,
    Agent,
    EffectKey,
    Fact,
    Input,
    Policy,
    Preview,
    Refused,
    State,
    Workflow,
    read,
    tool,
)

BAG_CENTS = 3500
Bags = Annotated[int, Field(ge=1, le=5)]


class Traveller(BaseModel):
    reference: str
    name: str
    cabin: str


class Trip(State):
    message: Input[str]
    traveller: Fact[Traveller]


def _booked(reference: str) -> Row:
    found = bookings.booking(reference)
    if found is None or found["status"] != "booked":
        raise Refused(f"There is no live booking {reference}.")
    return found


def _priced(summary: str, cents: int, field: str, before: object, after: object) -> Preview:
    amount = Decimal(cents).scaleb(-2)
    return Preview(
        summary=summary, amount=amount, currency="USD", before={field: before}, after={field: after}
    )


@tool(writes=Trip.traveller, effect="none")
def find_booking(reference: str) -> Traveller:
    """Find a booking by its reference, such as BK1001."""
    found = _booked(reference)
    return Traveller(reference=reference, name=found["name"], cabin=found["cabin"])


@tool(effect="none")
def list_flights(traveller: Traveller = read(Trip.traveller)) -> list[dict[str, str]]:
    """List the flights on the booking's route."""
    route = _booked(traveller.reference)["route"]
    return [{"number": flight["number"], "departs": flight["departs"]} for flight in bookings.flights(route)]


@tool(effect="none")
def price_change(flight: str, traveller: Traveller = read(Trip.traveller)) -> Preview:
    old = _booked(traveller.reference)
    new = next((each for each in bookings.flights(old["route"]) if each["number"] == flight), None)
    if new is None or flight == old["number"]:
        raise Refused(f"{flight} is not another flight from {old['route']}.")
    before, after = (f"{each['number']} at {each['departs']}" for each in (old, new))
    return _priced(f"Move to flight {flight}", max(new["cents"] - old["cents"], 0), "flight", before, after)


@tool(effect="none")
def price_bags(count: Bags, traveller: Traveller = read(Trip.traveller)) -> Preview:
    bags = _booked(traveller.reference)["bags"]
    return _priced(
        f"Add {count} checked bag{'s' * (count > 1)}", count * BAG_CENTS, "bags", bags, bags + count
    )


@tool(effect="none")
def price_cancellation(traveller: Traveller = read(Trip.traveller)) -> Preview:
    cents = _booked(traveller.reference)["cents"]
    return _priced(
        f"Cancel {traveller.reference} and refund the fare", cents, "status", "booked", "cancelled"
    )


purchases = Policy(role="supervisor", confirm=True, plan=True, unless="preview.amount <= 150")
no_basic_fares = {"traveller.cabin == 'basic'": "A basic fare cannot be changed or cancelled."}


@tool(effect="idempotent", gate=purchases, preview=price_change, deny=no_basic_fares)
def change_flight(flight: str, key: EffectKey, traveller: Traveller = read(Trip.traveller)) -> str:
    """Move the booking to another flight on its route."""
    return bookings.update_once(key, traveller.reference, f"You are on {flight}.", flight=flight)


@tool(effect="idempotent", gate=purchases, preview=price_bags)
def add_bags(count: Bags, key: EffectKey, traveller: Traveller = read(Trip.traveller)) -> str:
    """Add checked bags to the booking."""
    return bookings.update_once(key, traveller.reference, "Your bags are added.", bags=count)


@tool(effect="idempotent", gate=Policy(role="supervisor"), preview=price_cancellation, deny=no_basic_fares)
def cancel_booking(key: EffectKey, traveller: Traveller = read(Trip.traveller)) -> str:
    """Cancel the booking and refund its fare."""
    return bookings.update_once(key, traveller.reference, "Your booking is cancelled.", status="cancelled")


airline = Workflow(
    "airline",
    Trip,
    start="agent",
    model=AIRLINE,
    nodes=[
        Agent(
            "agent",
            instructions="You serve an airline's customers. Find their booking, then change it as they ask. "
            "Do not ask them to confirm: they are shown each change and its price.",
            reads=[Trip.message, Trip.traveller],
            tools=[find_booking, list_flights, change_flight, add_bags, cancel_booking],
            handoffs=[PERSON],
            then=COMPLETED,
        )
    ],
)
