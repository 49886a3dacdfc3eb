"""Writing files and folders so that a reader never sees half of one, and a failure loses nothing."""

import json
import os
import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple


class _Draft(NamedTuple):
    """A file or folder that is written at `path`, and later takes the place of `destination`.

    `replaced` names the files of an old folder that gramtune wrote. Any others are the user's, and are carried over.
    """

    path: Path
    destination: Path
    replaced: Collection[str] = ()

    @property
    def old(self) -> Path:
        return self.path.with_suffix(".old")


class Replacement:
    """Drafts of files and folders, which take their places together on `commit`, or else not at all."""

    def __init__(self) -> None:
        self._drafts: list[_Draft] = []
        self._committed = False

    def __enter__(self) -> "Replacement":
        return self

    def __exit__(self, *_: object) -> None:
        self._discard_old()  # An interrupt may have ended the commit before the user's files were carried over.
        for draft in self._drafts:
            _remove(draft.path)

    def __len__(self) -> int:
        return len(self._drafts)

    @contextmanager
    def file(self, path: Path) -> Iterator[Path]:
        """Yield an empty draft. It has the old file's permissions before anything is written to it."""
        with self._draft(path, ()) as draft:
            draft.touch()
            with suppress(FileNotFoundError):
                shutil.copymode(path, draft)
            yield draft

    @contextmanager
    def folder(self, path: Path, replaced: Collection[str]) -> Iterator[Path]:
        """Yield an empty draft. Of the old folder's files, those that `replaced` does not name are kept."""
        with self._draft(path, replaced) as draft:
            draft.mkdir()
            with suppress(FileNotFoundError):
                shutil.copymode(path, draft)
            yield draft
            for file in draft.iterdir():
                with suppress(FileNotFoundError):
                    shutil.copymode(path / file.name, file)

    def current(self, path: Path) -> Path:
        """Where the content lies now that `path` will have after the commit."""
        for draft in self._drafts:
            if draft.destination.resolve() == path.resolve():
                return draft.path
        return path

    def commit(self) -> None:
        """Put all drafts in place. Each rename is noted before it is made, so that an interrupt can undo them all."""
        renames: list[tuple[Path, Path]] = []
        try:
            for draft in self._drafts:
                for source, destination in self._renames_for(draft):
                    renames.append((source, destination))
                    with naming(draft.destination, draft.path):
                        source.replace(destination)
        except BaseException:
            if self._drafts[-1].path.exists():  # Once the last draft is in place, the commit has succeeded.
                for source, destination in reversed(renames):
                    if not source.exists():
                        destination.replace(source)
            raise
        finally:
            self._committed = not any(draft.path.exists() for draft in self._drafts)
        self._discard_old()

    def _renames_for(self, draft: _Draft) -> list[tuple[Path, Path]]:
        # The last file needs no old copy to go back to, and so is replaced in one step.
        keeps_old = draft.destination.is_dir() if draft.path.is_dir() else draft is not self._drafts[-1]
        if keeps_old and draft.destination.exists():
            return [(draft.destination, draft.old), (draft.path, draft.destination)]
        return [(draft.path, draft.destination)]

    def _discard_old(self) -> None:
        if not self._committed:
            return
        for draft in self._drafts:
            if draft.old.is_dir():
                restore(draft.old, draft.destination, draft.replaced)
            else:
                _remove(draft.old)

    @contextmanager
    def _draft(self, path: Path, replaced: Collection[str]) -> Iterator[Path]:
        destination = Path(os.path.realpath(path)) if path.is_symlink() else path
        draft = destination.with_name(f".{uuid.uuid4().hex}.part")
        self._drafts.append(_Draft(draft, destination, replaced))
        with naming(path, draft):
            destination.parent.mkdir(parents=True, exist_ok=True)
            yield draft


def restore(old: Path, folder: Path, replaced: Collection[str]) -> None:
    """Move the user's files from a folder's `old` copy into it, or put that copy back if the folder is missing."""
    if not folder.exists():
        old.rename(folder)
        return
    for path in list(old.iterdir()):
        if path.name not in replaced and not (folder / path.name).exists():
            with naming(folder, old):
                path.rename(folder / path.name)
    _remove(old)


def remove_drafts(folder: Path) -> None:
    """Remove the drafts that a killed process left. An old folder may hold the user's files, and is for `restore`."""
    for path in folder.glob(f".{'[0-9a-f]' * 32}.*"):
        if path.suffix == ".part" or (path.suffix == ".old" and path.is_file()):
            _remove(path)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft beside `path`, which takes its place only if the block succeeds."""
    if path.exists() and not path.is_file() and not path.is_dir():  # A pipe or a device cannot be replaced.
        with naming(path, path):
            yield path
        return
    with Replacement() as replacement:
        with replacement.file(path) as draft:
            yield draft
        replacement.commit()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")


def json_text(value: object, indent: int | None = None, ascii_only: bool = False) -> str:
    """The value as JSON, with null for NaN and Infinity, which JSON lacks."""
    try:
        return json.dumps(value, indent=indent, ensure_ascii=ascii_only, allow_nan=False)
    except ValueError:
        return json_text(json.loads(json.dumps(value), parse_constant=lambda _: None), indent, ascii_only)


def _remove(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


@contextmanager
def naming(path: Path, draft: Path) -> Iterator[None]:
    """Make an error of writing name the user's file, in place of its draft or of no file."""
    try:
        yield
    except OSError as error:
        named = Path(os.fsdecode(error.filename)) if isinstance(error.filename, str | bytes | Path) else draft
        if error.errno is None or not named.is_relative_to(draft):
            raise
        raise OSError(error.errno, os.strerror(error.errno), str(path / named.relative_to(draft))) from error
