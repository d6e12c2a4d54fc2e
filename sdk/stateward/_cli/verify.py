"""`stateward verify`."""

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path

from tqdm import tqdm

from stateward._verifier import VerificationFailed, verify


def add_command(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    summary = "Check an export's hash chains, signatures and rules."
    parser = add_parser("verify", help=summary, description=f"{summary} Exits 0 if it holds, 1 if not.")
    parser.add_argument("file", type=Path, help="a file made by `stateward-server export`")
    parser.set_defaults(run=_verify)


def _verify(options: argparse.Namespace) -> int:
    try:
        with options.file.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            with tqdm(total=size, unit="B", unit_scale=True, delay=1, leave=False, disable=None) as bar:
                report = verify(file, bar.update)
    except OSError as error:
        print(f"Cannot read {options.file}: {error.strerror}.", file=sys.stderr)
        return 1
    except VerificationFailed as failure:
        print(f"NOT VERIFIED. {_inert(str(failure))}")
        return 1
    print(
        f"Verified: {report.sessions:,} sessions, {report.events:,} events, {report.signatures:,} signatures.\n"
        f"Each of the {report.gated_effects:,} gated effects and {report.endings:,} endings had its own "
        "signed Decision.\n"
        f"This shows that the file agrees with itself. It was signed by the Governor key {report.key}: "
        "compare that with the key you expect."
    )
    return 0


def _inert(text: str) -> str:
    """Text from the file must not drive the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
