"""Reading a SQLite database whose folder is read-only."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import sqlalchemy
from sqlalchemy import URL, Engine, NullPool

from gramtune.runtime.errors import GramtuneError

_MOST_COPIES = 10


class Snapshot:
    """A temporary copy of a SQLite database and its write-ahead log, for reading one whose folder is read-only.

    SQLite must create an index beside the log even to read. Its `immutable` flag needs none, but it ignores the
    commits in the log.
    """

    def __init__(self, file: Path) -> None:
        self._file = file.resolve()
        self._folder = TemporaryDirectory(prefix="gramtune-")
        self._copy = Path(self._folder.name, self._file.name)
        self._engine = sqlalchemy.create_engine(URL.create("sqlite", database=str(self._copy)), poolclass=NullPool)
        self._copied: dict[Path, tuple[int, int]] = {}

    def close(self) -> None:
        self._folder.cleanup()

    def current(self) -> Engine:
        """An engine on the copy, which is made again if the database's owner has written since or meanwhile."""
        for _ in range(_MOST_COPIES):
            versions = self._versions()
            if versions == self._copied:
                return self._engine
            for old in self._copy.parent.iterdir():
                old.unlink()
            for path in versions:
                shutil.copyfile(path, self._copy.with_name(path.name))
            self._copied = versions
        raise GramtuneError(f"{self._file} is in a read-only folder and keeps changing, so it cannot be read now.")

    def _versions(self) -> dict[Path, tuple[int, int]]:
        statuses = {path: path.stat() for path in (self._file, Path(f"{self._file}-wal")) if path.exists()}
        return {path: (status.st_mtime_ns, status.st_size) for path, status in statuses.items()}
