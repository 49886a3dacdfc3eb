"""Finding an encoder's files in a folder or on the Hugging Face hub. Nothing here loads a model."""

import os
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatch
from itertools import product
from pathlib import Path, PurePosixPath

from gramtune.encoders.files import WEIGHTS, EncoderFiles, require_extra
from gramtune.runtime.errors import InputError

# What the loader reads of each module, apart from its weights.
_SMALL_FILES = (
    "modules.json",
    "config.json",
    "config_sentence_transformers.json",
    "*_config.json",
    "*.index.json",
    "tokenizer.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "vocab.*",
    "merges.txt",
    "bpe.codes",
    "*.model",
    "*.spm",
)


def locate(name: str, preferred: str = "") -> tuple[EncoderFiles, str]:
    """An encoder's files, and their commit on the hub, which is empty for a folder.

    A revision in the name must be there. The `preferred` revision need not be: other commits often match it.
    """
    folder = Path(name).expanduser()
    if name and folder.is_dir():
        # A copy of the hub's own folder for a model keeps the files one level down.
        snapshots = sorted(folder.glob("snapshots/*/"), key=lambda snapshot: snapshot.name != preferred)
        return EncoderFiles(name, (snapshots[0] if snapshots else folder).resolve()).complete(), ""
    require_extra(name)
    snapshot = _from_hub(name, preferred)
    return EncoderFiles(name, snapshot).complete(), snapshot.name


def _from_hub(name: str, preferred: str) -> Path:
    """The folder of an encoder in the hub's cache, to which it is downloaded if need be."""
    repository, _, revision = name.partition("@")
    repositories = [repository] if "/" in repository else [f"sentence-transformers/{repository}", repository]
    wanted_revision = preferred or revision

    # An earlier download is used without asking the hub, so a resumed run needs no network.
    for repository in repositories:
        with suppress(InputError, ValueError):
            snapshot = _snapshot(repository, wanted_revision)
            if snapshot and _is_whole(repository, EncoderFiles(name, snapshot).complete()):
                return snapshot

    for tried_revision, repository in product(dict.fromkeys([wanted_revision, revision]), repositories):
        try:
            return _download(name, repository, tried_revision)
        except InputError:
            raise
        except Exception as error:  # The hub's client lets its HTTP library's own errors through.
            reason = str(error).strip().partition("\n")[0][:200]
        with suppress(ValueError):  # The hub's client raises it for a name that no repository could have.
            snapshot = _snapshot(repository, tried_revision)
            if snapshot:
                return snapshot
    raise InputError(
        f"The encoder {name!r} is not a local folder, and cannot be fetched from the hub ({reason}). Check the "
        "spelling and the network, run `hf auth login` if it is private, or copy the model's folder here and give its "
        "path."
    )


def _download(name: str, repository: str, revision: str) -> Path:
    """Fetch the settings first, so that an encoder with code of its own is refused before its weights are fetched."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    def fetch(paths: list[str], revision: str) -> Path:
        return Path(snapshot_download(repository, revision=revision or None, cache_dir=_home(), allow_patterns=paths))

    with disable_progress_bars():  # Only the weights take long enough for a bar.
        snapshot = fetch(["modules.json", "config.json"], revision)
        listing = _listing(repository, snapshot.name)
        fetch(_in_modules(listing, _SMALL_FILES), snapshot.name)

    files = EncoderFiles(name, snapshot)
    weights = []
    for folder in files.module_folders():
        beside = [path for path in listing if (snapshot / path).parent == folder]
        kinds = [_in_modules(beside, patterns) for patterns in WEIGHTS]
        weights += next(filter(None, kinds), [])
    if weights:
        fetch(weights, snapshot.name)
    return snapshot


def _is_whole(repository: str, files: EncoderFiles) -> bool:
    """Whether the cache is known to hold all of the encoder's settings.

    If only transformers has fetched a sentence encoder, the cache lacks its modules.json, and the encoder would pass
    for a plain transformer. The hub leaves a mark for a file that does not exist, but a mirror may leave none.
    """
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    commit = files.folder.name
    try:
        listing = _listing(repository, commit)
    except CachedRepoTreeNotFoundError:
        return try_to_load_from_cache(repository, "modules.json", _home(), commit) is not None
    return all((files.folder / path).is_file() for path in _in_modules(listing, _SMALL_FILES))


def _listing(repository: str, commit: str) -> list[str]:
    """The paths of all the repository's files, which a download has left in the cache."""
    from huggingface_hub import get_cached_repo_tree

    return [file.path for file in get_cached_repo_tree(repository, revision=commit, cache_dir=_home())]


def _in_modules(paths: Sequence[str], patterns: Sequence[str]) -> list[str]:
    """The paths whose file names match, apart from those of copies in other formats, such as onnx/config.json."""
    matching = []
    for path in map(PurePosixPath, paths):
        is_copy = path.parts[0] in ("onnx", "openvino", "coreml") or path.parts[0].startswith("checkpoint")
        if not is_copy and any(fnmatch(path.name, pattern) for pattern in patterns):
            matching.append(str(path))
    return matching


def _snapshot(repository: str, revision: str) -> Path | None:
    """The repository's folder in the hub's cache, if it is there."""
    from huggingface_hub import try_to_load_from_cache

    for marker in ("modules.json", "config.json"):
        path = try_to_load_from_cache(repository, marker, _home(), revision or None)
        if isinstance(path, str):
            return Path(path).parent
    return None


def _home() -> str | None:
    """The folder of the downloads, where it is not the hub's own."""
    return os.environ.get("SENTENCE_TRANSFORMERS_HOME")
