"""Limits on the files that we read. They are far above real use, and keep a bad file from costing much."""

import contextlib
import re
from collections.abc import Iterator
from typing import IO

from tessrun.errors import AdmissionError

SPEC_BYTES = 1 << 20
MANIFEST_BYTES = 16 << 20
NESTING = 32
KERNELS = 1000
PLUGINS = 4000
BATCH = 1024
MANIFEST_RANK = 16
ARCHIVE_MEMBERS = 50_000
TAR_HEADER_BYTES = 16 << 10  # tarfile can take the square of this for a malformed one
TAR_HEADERS_BYTES = 32 << 20
ZIP_DIRECTORY_BYTES = 4 << 20
XZ_DICTIONARY_BYTES = 128 << 20  # xz -9 takes half of this
# An archive may unpack to so many bytes, and to so many more for each of its own.
UNPACKED_BYTES, UNPACKED_RATIO = 256 << 20, 32
IDLE_BYTES = 3 << 20  # packed, for one MiB unpacked; gzip reads padding a byte at a time
TWICE_PACKED_BYTES = 16 << 20  # in place of the first, for a compressed archive in a zip

# Brackets, and the strings and comments in which brackets do not count. TOML also nests by dotted keys.
JSON_TOKENS = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)
TOML_TOKENS = re.compile(
    r'"""(?:[^"\\]++|\\.|"(?!""))*+"{0,5}|'
    r"'''(?:[^']++|'(?!''))*+'{0,5}|"
    r'"(?:[^"\\\n]++|\\.)*+"?|'
    r"'[^'\n]*+'?|#[^\n]*+|[\[\]{}.,=\n]",
    re.DOTALL,
)


@contextlib.contextmanager
def reading() -> Iterator[None]:
    """Turn a failure to open or read a file into a refusal."""
    try:
        yield
    except OSError as error:
        raise AdmissionError(f"it cannot be read: {error.strerror or error}. Check the path.") from None


def check_size(nbytes: int, most_bytes: int) -> None:
    """Refuse a file that is too large."""
    if nbytes > most_bytes:
        raise AdmissionError(
            f"it is larger than {most_bytes >> 20} MiB, the limit. Check that it is the right file."
        )


def read_text(file: IO[bytes], most_bytes: int) -> str:
    """The text of a file that is not too large."""
    data = file.read(most_bytes + 1)
    check_size(len(data), most_bytes)
    return decoded(data)


def decoded(data: bytes) -> str:
    """A file's bytes as text."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise AdmissionError(f"byte {error.start} is not UTF-8 text. Save the file as UTF-8.") from None


def check_nesting(text: str, tokens: re.Pattern[str]) -> None:
    """Refuse deep nesting before a recursive parser meets it."""
    depth = dots = 0
    for match in tokens.finditer(text):
        token = match[0]
        if token[0] in "\"'#":
            continue
        depth += (token in "[{") - (token in "]}")
        dots = dots + 1 if token == "." else 0
        if depth + dots > NESTING:
            line = text.count("\n", 0, match.start()) + 1
            raise AdmissionError(f"line {line} nests more than {NESTING} deep, the limit. Flatten it.")


def check_count(count: int, what: str, most: int) -> None:
    """Refuse more of something than one package may have."""
    if count > most:
        raise AdmissionError(
            f"there are {count} {what}; the limit is {most}. Split the work into several files."
        )
