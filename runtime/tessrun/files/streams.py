"""Streams that keep a bad archive from taking much memory or time."""

import io
import sys
from typing import IO, Any

from tessrun.errors import AdmissionError

from . import limits

CHUNK = 1 << 20


class Metered:
    """Lets a parser read only as much as it is allowed. Skipping is free. `total` counts what it has read."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._read, self.seek, self.tell = stream.read, stream.seek, stream.tell
        self.seekable = stream.seekable
        self._left, self._refusal, self.total = sys.maxsize, "", 0

    def allow(self, nbytes: int, what: str) -> None:
        """From here on, refuse to read more than `nbytes`, which is the limit for `what`."""
        self._left = nbytes
        size = f"{nbytes >> 20} MiB" if nbytes >> 20 else f"{nbytes >> 10} KiB"
        self._refusal = f"{what} is larger than {size}, the limit. Pass the manifest itself."

    def read(self, size: int = -1) -> bytes:
        data = self._read(size if 0 <= size <= self._left else self._left + 1)
        self._left -= len(data)
        self.total += len(data)
        if self._left < 0:
            raise AdmissionError(self._refusal)
        return data


class Unpacked(io.RawIOBase):
    """What a decompressor makes of `packed`, forward only, while in proportion to the user's `file`."""

    def __init__(self, stream: IO[bytes], packed: Metered, file: Metered, step: int = CHUNK) -> None:
        self._stream, self._packed, self._file, self._step, self._position = stream, packed, file, step, 0
        self.free_bytes = limits.UNPACKED_BYTES

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        filled = 0
        while data := self._next(len(buffer) - filled):
            buffer[filled : filled + len(data)] = data
            filled += len(data)
        return filled

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        offset += self._position if whence == io.SEEK_CUR else 0
        if offset < self._position:
            raise io.UnsupportedOperation("a header points backwards")
        while self._next(offset - self._position):
            pass
        return self._position

    def _next(self, size: int) -> bytes:
        self._packed.allow(limits.IDLE_BYTES, "its padding")
        data = self._stream.read(min(size, self._step)) if size else b""
        self._position += len(data)
        if self._position > self.free_bytes + limits.UNPACKED_RATIO * self._file.total:
            raise AdmissionError(
                f"it unpacks to more than {self.free_bytes >> 20} MiB plus {limits.UNPACKED_RATIO} times its "
                "own size, the limit. Check that it is a model pack, or pass the manifest itself."
            )
        return data


def _xz_decoder() -> Any:
    import lzma  # a Python may be built without it

    # The decoder's own state counts towards its limit.
    return lzma.LZMADecompressor(lzma.FORMAT_XZ, limits.XZ_DICTIONARY_BYTES + CHUNK)


class Xz(io.BufferedIOBase):
    """What an xz file holds, forward only. `lzma.open` would take a dictionary of any size."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._decoder = file, _xz_decoder()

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
