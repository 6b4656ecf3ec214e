"""Replacing a file so that, whatever happens, its path holds either all the old or all the new."""

import errno
import os
import re
import stat
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO


@contextmanager
def replace_file(path: str) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path`, or of what it links to, if the block succeeds."""
    target = os.path.realpath(path)
    old = _replaceable(path)
    folder, name = os.path.split(target)
    # The name is cut so that the additions fit any file system's limit.
    stem = f".{name[:40]}.{zlib.crc32(os.fsencode(name)):08x}"
    _sweep(folder, stem)
    with _draft(folder, stem, 0o666 if old is None else 0o600) as (draft, file):
        yield file
        file.flush()
        if old is not None:
            _inherit(draft, old)
        os.fsync(file.fileno())
        if sys.platform == "win32":
            file.close()  # Windows cannot rename an open file. Elsewhere, closing drops the lock.
        os.replace(draft, target)
    with suppress(OSError):  # Not every system can open or sync a folder.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _replaceable(path: str) -> os.stat_result | None:
    """The present file's status. A rename alone would replace a device or a read-only file too."""
    try:
        old = os.stat(path)
    except FileNotFoundError:
        if os.path.basename(path) in ("", ".", ".."):
            raise
        return None
    require_regular(old)
    if not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    return old


def require_regular(status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file")


def _inherit(draft: str, old: os.stat_result) -> None:
    """Copy the owner, the group and the mode, as far as the user and the file system may."""
    if sys.platform != "win32":
        for owner in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):
                os.chown(draft, *owner)
    with suppress(OSError):
        os.chmod(draft, stat.S_IMODE(old.st_mode))


@contextmanager
def _draft(folder: str, stem: str, mode: int) -> Iterator[tuple[str, BinaryIO]]:
    """A new hidden file, locked while it is written, and gone afterwards."""
    while True:
        draft = os.path.join(folder, f"{stem}{os.urandom(4).hex()}.partial")
        file = open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode))  # noqa: SIM115
        try:
            with suppress(OSError):
                _lock(file, wait=True)
            # Until the file is locked, another save may remove it as abandoned.
            if os.path.exists(draft):
                yield draft, file
                return
        finally:
            # On a full disk, closing tries the buffered bytes again.
            with suppress(OSError):
                file.close()
            with suppress(OSError):
                os.unlink(draft)


def _sweep(folder: str, stem: str) -> None:
    """Remove the drafts that killed processes have left. A live process has its draft locked."""
    pattern = re.compile(re.escape(stem) + r"[0-9a-f]{8}\.partial")
    with suppress(OSError):
        for name in filter(pattern.fullmatch, os.listdir(folder)):
            draft = os.path.join(folder, name)
            with suppress(OSError):
                if sys.platform == "win32":
                    os.unlink(draft)  # This fails while the writer has the file open.
                else:
                    with open(draft, "r+b") as file:
                        _lock(file, wait=False)
                        os.unlink(draft)


def _lock(file: BinaryIO, *, wait: bool) -> None:
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
