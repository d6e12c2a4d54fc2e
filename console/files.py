"""Reads the files that people bring, however their editor or system saved them."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path

from stateward._codec import Json, loads
from stateward._errors import BadValue

LARGEST_FILE_BYTES = 64 * 1024 * 1024
_MARKS = ((codecs.BOM_UTF32_LE, "utf-32"), (codecs.BOM_UTF16_LE, "utf-16"), (codecs.BOM_UTF16_BE, "utf-16"))


def read_text(path: Path) -> str:
    """Plain or gzipped; UTF-8, UTF-16 or Windows-1252; any line ending."""
    try:
        with path.open("rb") as file:
            source = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            data = source.read(LARGEST_FILE_BYTES + 1)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise BadValue(f"{path} is a gzip file that is damaged or cut short.") from None
    except OSError as error:
        raise BadValue(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > LARGEST_FILE_BYTES:
        raise BadValue(
            f"{path} holds more than {LARGEST_FILE_BYTES // 2**20} MiB, which is the limit. Split it."
        )
    return _decode(data, path).replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def _decode(data: bytes, path: Path) -> str:
    marked = [encoding for mark, encoding in _MARKS if data.startswith(mark)]
    unmarked = ["utf-16-le"] if data[1:2] == b"\0" else ["utf-16-be"] if data[:1] == b"\0" else []
    for encoding in marked or unmarked or ["utf-8-sig", "cp1252"]:
        try:
            return data.decode(encoding)
        except UnicodeDecodeError:
            continue
    raise BadValue(f"{path} is not text that can be read. Save it as UTF-8.")


def read_records(path: Path) -> Iterator[tuple[str, Json]]:
    """Each record of a JSON Lines file or a JSON array, with words for where it is."""
    text = read_text(path)
    if text.lstrip().startswith("["):
        for number, record in enumerate(loads(text, path.name), 1):
            yield f"{path.name}, entry {number}", record
    elif text.lstrip().partition("\n")[0].strip() == "{":
        yield path.name, loads(text, path.name)
    else:
        # Not splitlines(), which also breaks at characters that JSON allows inside a string.
        for number, line in enumerate(text.split("\n"), 1):
            if line.strip():
                place = f"{path.name}, line {number}"
                yield place, loads(line, place)
