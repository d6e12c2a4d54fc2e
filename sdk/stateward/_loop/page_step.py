"""One page of an artifact, for a model."""

import codecs

from stateward._engine import commands
from stateward._engine.pages import PAGE_BYTES, page_wanted
from stateward._engine.state import Branch
from stateward._errors import RuleViolation
from stateward._loop.failures import record_failure
from stateward._loop.store import Store
from stateward._manifest import AgentSpec
from stateward._references import open_artifact


def read_page(store: Store, branch: Branch, agent: AgentSpec) -> None:
    call = branch.calls[0]
    artifact, offset = page_wanted(store.state, branch, agent, call)
    try:
        with open_artifact(artifact, store.vault) as file:
            file.seek(offset)
            data = file.read(PAGE_BYTES)
    except RuleViolation:
        raise
    except Exception as error:
        record_failure(store, branch, error)
        return
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    last = offset + len(data) >= artifact["size"]
    text = decoder.decode(data, final=last)
    # A character that the page's end would cut is left for the next page.
    following = None if last else offset + len(data) - len(decoder.getstate()[0])
    store.submit(commands.RecordPage(commands.Place(branch.id, branch.visit, call.position), text, following))
