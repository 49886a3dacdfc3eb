"""Writing files and folders so that a reader never sees half of one."""

import json
import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft beside `path`, which takes its place only if the block succeeds."""
    if path.exists() and not path.is_file() and not path.is_dir():  # A pipe or a device cannot be replaced.
        yield path
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def replacing_folder(folder: Path, obsolete: Collection[str]) -> Iterator[Path]:
    """Yield an empty draft beside `folder`, which takes its place only if the block succeeds.

    Other files in the old folder are the user's, so they are carried over unless `obsolete` names them.
    """
    from filelock import FileLock

    folder = folder.resolve() if folder.is_symlink() else folder
    folder.mkdir(parents=True, exist_ok=True)
    draft, old = (folder.with_name(f".{uuid.uuid4().hex}.{state}") for state in ("part", "old"))
    try:
        draft.mkdir()
        yield draft
        with FileLock(folder.with_name(".lock")):
            shutil.copymode(folder, draft)
            _swap(folder, draft, old, {*obsolete, *(path.name for path in draft.iterdir())})
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        with suppress(OSError):
            folder.rmdir()  # This succeeds only if a first write has failed and left it empty.


def _swap(folder: Path, draft: Path, old: Path, replaced: Collection[str]) -> None:
    try:
        folder.rename(old)
        draft.rename(folder)
    finally:  # An interrupt between the two renames puts the old folder back.
        if old.exists() and not folder.exists():
            old.rename(folder)
        elif old.exists():
            for path in old.iterdir():
                if path.name not in replaced:
                    path.rename(folder / path.name)
            shutil.rmtree(old)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, value: object, indent: int | None = None) -> None:
    write_text(path, json.dumps(value, indent=indent, ensure_ascii=False) + "\n")
