"""The checksums in the files that gradten writes: one of the header, and one of each entry's bytes.

They are the first value of the header's metadata. A tool that changes tensors often copies the
metadata, and its file is not damaged although the checksums no longer fit. To tell the two cases
apart, gradten writes a tab between this key and its colon. JSON allows the tab, and a tool that
writes the header anew drops it. So the checksums apply only while the tab is there.
"""

import threading
from collections import deque
from collections.abc import Iterable
from concurrent import futures
from contextlib import suppress

from xxhash import xxh3_64, xxh3_64_hexdigest

from gradten.errors import CheckpointError

KEY = "gradten.checksums"
BLANK = "0" * 16
"""Holds the place of a checksum that is not yet known."""

_OPENING = f'{{"__metadata__":{{"{KEY}"'.encode()
_MARK = b'\t:"'
_HEADER_SUM = slice(len(_OPENING + _MARK), len(_OPENING + _MARK) + len(BLANK))
"""Where the header holds its own checksum."""

_WORTH_A_THREAD = 1 << 20


def sign(header: bytes, checksums: Iterable[str]) -> bytes:
    """The `header` with the entries' checksums and its own, padded to a multiple of 8 bytes.

    The header must be compact JSON whose metadata comes first, and starts with an empty `KEY`.
    """
    rest = header.removeprefix(_OPENING + b':"')
    text = bytearray(_OPENING + _MARK + " ".join([BLANK, *checksums]).encode() + rest)
    text += b" " * (-len(text) % 8)
    text[_HEADER_SUM] = _header_checksum(text)
    return bytes(text)


def verify_header(header: bytes) -> bool:
    """Whether checksums apply to the file. If they do, a header that has changed is refused."""
    if not header.startswith(_MARK, len(_OPENING)):
        return False
    if header[_HEADER_SUM] != _header_checksum(header):
        raise _mismatch("the header")
    return True


def _header_checksum(header: bytes | bytearray) -> bytes:
    return xxh3_64_hexdigest(header[: _HEADER_SUM.start] + header[_HEADER_SUM.stop :]).encode()


def _mismatch(what: str) -> CheckpointError:
    return CheckpointError(
        f"the file is damaged: {what} does not match its checksum",
        remedy="copy or download it again, or use an earlier checkpoint",
    )


class _PendingEntry:
    """An entry's pieces that have been read and not yet hashed. Either thread may hash them."""

    def __init__(self, key: str, checksum: str) -> None:
        self._key, self._checksum = key, checksum
        self._digest, self._lock = xxh3_64(), threading.Lock()
        self.pieces: deque[memoryview] = deque()

    def catch_up(self) -> None:
        with self._lock:
            while self.pieces:
                self._digest.update(self.pieces.popleft())

    def finish(self) -> None:
        self.catch_up()
        if self._digest.hexdigest() != self._checksum:
            raise _mismatch(repr(self._key))


class Verifier:
    """Compares entries with their checksums. A second thread hashes while the first reads on.

    An entry is known to be whole only once `finish` has returned.
    """

    def __init__(self) -> None:
        self._worker: futures.ThreadPoolExecutor | None = None
        self._last: _PendingEntry | None = None

    def add(self, key: str, checksum: str, pieces: Iterable[memoryview]) -> None:
        """Take an entry's bytes as they are read. They must not change before `finish`."""
        check = _PendingEntry(key, checksum)
        for piece in pieces:
            check.pieces.append(piece)
            if len(piece) >= _WORTH_A_THREAD:
                # No thread starts while Python exits. Then `finish` hashes the pieces.
                with suppress(RuntimeError):
                    self._worker = self._worker or futures.ThreadPoolExecutor(1)
                    self._worker.submit(check.catch_up)
        # Finishing the previous entry now bounds the memory that waits to be hashed.
        self.finish()
        self._last = check

    def finish(self) -> None:
        """Hash what the second thread has not, and refuse the file if an entry has changed."""
        if self._last is not None:
            self._last.finish()

    def close(self) -> None:
        if self._worker is not None:
            self._worker.shutdown(cancel_futures=True)
