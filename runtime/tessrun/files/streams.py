"""Streams that keep a bad archive from taking much memory."""

import io
from typing import IO, Any

from tessrun.errors import AdmissionError

from . import limits

CHUNK = 1 << 20


class Metered:
    """Lets a parser read only as much as it is allowed. Skipping is free."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._read, self.seek, self.tell = stream.read, stream.seek, stream.tell
        self.seekable = stream.seekable
        self._left, self._refusal = 0, ""

    def allow(self, nbytes: int, what: str) -> None:
        """From here on, refuse to read more than `nbytes`, which is the limit for `what`."""
        self._left = nbytes
        size = f"{nbytes >> 20} MiB" if nbytes >> 20 else f"{nbytes >> 10} KiB"
        self._refusal = f"{what} is larger than {size}, the limit. Pass the manifest itself."

    def read(self, size: int = -1) -> bytes:
        data = self._read(size if 0 <= size <= self._left else self._left + 1)
        self._left -= len(data)
        if self._left < 0:
            raise AdmissionError(self._refusal)
        return data


def _xz_decoder() -> Any:
    import lzma  # a Python may be built without it

    # The decoder's own state counts towards its limit.
    return lzma.LZMADecompressor(lzma.FORMAT_XZ, limits.XZ_DICTIONARY_BYTES + CHUNK)


class Xz(io.BufferedIOBase):
    """What an xz file holds, forward only. `lzma.open` would take a dictionary of any size."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._decoder, self._position = file, _xz_decoder(), 0

    def read(self, size: int | None = -1) -> bytes:
        assert size is not None and size >= 0
        data = bytearray()
        while len(data) < size and (packed := self._next_input()) is not None:
            try:
                data += self._decoder.decompress(packed, size - len(data))
            except Exception as error:
                if "memory usage limit" not in str(error).lower():  # lzma has one class for all its errors
                    raise
                raise AdmissionError(
                    f"its xz dictionary is larger than {limits.XZ_DICTIONARY_BYTES >> 20} MiB, the limit. "
                    "Pack it again with one of xz's presets, or pass the manifest itself."
                ) from None
        self._position += len(data)
        return bytes(data)

    def _next_input(self) -> bytes | None:
        """What to give the decoder, or None at the end. Another stream may follow, after zeros."""
        if self._decoder.eof:
            packed: bytes = self._decoder.unused_data
            while not (packed := packed.lstrip(b"\0")):
                if not (packed := self._file.read(CHUNK)):
                    return None
            self._decoder = _xz_decoder()
            return packed
        if not self._decoder.needs_input:
            return b""
        if not (packed := self._file.read(CHUNK)):
            raise EOFError("it ends before its end marker")
        return packed

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence != io.SEEK_SET or offset < self._position:
            raise io.UnsupportedOperation("a header points backwards")
        while self.read(min(offset - self._position, CHUNK)):
            pass
        return self._position
