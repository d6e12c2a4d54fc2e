"""A workflow that stores a file as an artifact, and reads it back in its next step."""

from hashlib import file_digest

from stateward import COMPLETED, Artifact, Fact, Input, State, Step, Workflow, read, tool


class Shipment(State):
    path: Input[str]
    cargo: Fact[Artifact]
    digest: Fact[str]


@tool(writes=Shipment.cargo, effect="none")
def pack(path: str = read(Shipment.path)) -> Artifact:
    return Artifact.from_file(path)


@tool(writes=Shipment.digest, effect="none")
def unpack(cargo: Artifact = read(Shipment.cargo)) -> str:
    with cargo.open() as file:
        return file_digest(file, "sha256").hexdigest()


shipping = Workflow(
    "shipping",
    Shipment,
    start="pack",
    nodes=[Step("pack", pack, then="unpack"), Step("unpack", unpack, then=COMPLETED)],
)
