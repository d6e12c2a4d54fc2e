"""`stateward verify`."""

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path

from tqdm import tqdm

from stateward._codec import dumps
from stateward._errors import RuleViolation
from stateward._verifier import Demands, Report, VerificationFailed, read_earlier, read_trusted_key, verify


def add_command(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    summary = "Check an export's hash chains, log, signatures and rules."
    parser = add_parser("verify", help=summary, description=f"{summary} Exits 0 if it holds, 1 if not.")
    parser.add_argument("file", type=Path, help="a file made by `stateward-server export`")
    add_options(parser)
    parser.set_defaults(run=_verify)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--trust",
        type=_option(read_trusted_key),
        metavar="KEY",
        help="the log's key, or a file that holds it; a key that it handed over to is trusted too",
    )
    parser.add_argument(
        "--since",
        type=_option(lambda name: read_earlier(Path(name))),
        metavar="CHECKPOINT",
        help="a checkpoint or an export that you kept: prove that history was only added to",
    )
    parser.add_argument("--strict", action="store_true", help="refuse events that no checkpoint covers")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def _option(read: Callable[[str], object]) -> Callable[[str], object]:
    def convert(given: str) -> object:
        try:
            return read(given)
        except OSError as error:
            raise argparse.ArgumentTypeError(f"cannot read {given}: {error.strerror}") from None
        except RuleViolation as violation:
            raise argparse.ArgumentTypeError(violation.reason) from None

    return convert


def _verify(options: argparse.Namespace) -> int:
    outcome: Report | VerificationFailed
    try:
        with options.file.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            with tqdm(total=size, unit="B", unit_scale=True, delay=1, leave=False, disable=None) as bar:
                outcome = verify(file, Demands(options.trust, options.since, options.strict), bar.update)
    except OSError as error:
        outcome = VerificationFailed(f"Cannot read {options.file}", 0, f"{error.strerror}.", "unreadable")
        if not options.json:
            print(outcome, file=sys.stderr)
            return 1
    except VerificationFailed as failure:
        outcome = failure
    print(describe(outcome, as_json=options.json))
    return int(isinstance(outcome, VerificationFailed))


def describe(outcome: Report | VerificationFailed, *, as_json: bool) -> str:
    if isinstance(outcome, Report):
        return (
            dumps(outcome.as_json()).decode()
            if as_json
            else "\n".join(map(_inert, outcome.as_text().split("\n")))
        )
    if not as_json:
        return f"NOT VERIFIED. {_inert(str(outcome))}"
    found = {"place": _inert(outcome.place), "line": outcome.line, "code": outcome.code}
    return dumps({"verified": False, **found, "reason": _inert(outcome.reason)}).decode()


def _inert(text: str) -> str:
    """Text from the file must not drive the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
