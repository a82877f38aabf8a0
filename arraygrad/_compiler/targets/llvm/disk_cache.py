"""Machine code that outlives the process, in a folder that only its user can write to.

A file starts with a digest of its key and contents, so one that is damaged, half written or in the
wrong place is not used. Whatever goes wrong here only costs the time to compile again.
"""

import contextlib
import hashlib
import os
import sys
from pathlib import Path

import platformdirs

#: Each has its share of the bound, so that keeping to it takes a look at only a few files.
_SUBFOLDERS = 32
MAX_BYTES = 256 << 20
_BLOCK_BYTES = 4096
_DIGEST_BYTES = 32


def folder() -> Path | None:
    if (chosen := os.environ.get("ARRAYGRAD_CACHE_DIR")) is not None:
        return Path(chosen) if chosen else None
    base = platformdirs.user_cache_path()
    return base / "arraygrad" if base.is_absolute() else None


def _is_private(status: os.stat_result) -> bool:
    """Code that someone else could have written must not run."""
    return sys.platform == "win32" or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)


def _evict(subfolder: Path) -> None:
    """Remove what was used longest ago."""
    entries = []
    for path in subfolder.glob("*.kernel*"):
        with contextlib.suppress(OSError):  # Another process may be evicting too.
            status = path.stat()
            entries.append((status.st_mtime_ns, max(status.st_size, _BLOCK_BYTES), path))
    room = MAX_BYTES // _SUBFOLDERS
    for _, size, path in sorted(entries, reverse=True):
        if (room := room - size) < 0:
            path.unlink(missing_ok=True)


class Entry:
    """The place for the contents that follow from `key`, which holds all that affects them."""

    def __init__(self, key: str) -> None:
        self._key = hashlib.sha256(key.encode()).digest()
        root, name = folder(), f"{self._key.hex()}.kernel"
        self._path = root and root / f"kernels-{self._key[0] % _SUBFOLDERS:02}" / name

    def _digest(self, contents: bytes) -> bytes:
        return hashlib.sha256(self._key + contents).digest()

    def read(self) -> bytes | None:
        if self._path is None:
            return None
        try:
            if not _is_private(self._path.parent.stat()):
                return None
            with self._path.open("rb") as file:
                if not _is_private(os.fstat(file.fileno())):
                    return None
                digest, contents = file.read(_DIGEST_BYTES), file.read(MAX_BYTES // _SUBFOLDERS)
        except OSError:
            return None
        with contextlib.suppress(OSError):
            self._path.touch(0o600)
        return contents if digest == self._digest(contents) else None

    def write(self, contents: bytes) -> None:
        if self._path is None or _DIGEST_BYTES + len(contents) > MAX_BYTES // _SUBFOLDERS:
            return
        subfolder = self._path.parent
        draft = self._path.with_suffix(f".kernel-{os.urandom(8).hex()}")
        with contextlib.suppress(OSError):
            subfolder.parent.mkdir(0o700, parents=True, exist_ok=True)
            subfolder.mkdir(0o700, exist_ok=True)
            if not _is_private(subfolder.stat()):
                return
            try:
                draft.touch(0o600, exist_ok=False)
                draft.write_bytes(self._digest(contents) + contents)
                draft.replace(self._path)
            finally:
                draft.unlink(missing_ok=True)
            _evict(subfolder)
