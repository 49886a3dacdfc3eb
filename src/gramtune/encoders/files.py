"""The files of a sentence-transformers model: finding them in a folder or on the hub, and inspecting them."""

import hashlib
import importlib.util
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, Self

from gramtune.runtime.errors import InputError

_SETTINGS = ("modules.json", "config*.json", "sentence_*_config.json", "router_config.json", "tokenizer_config.json")
# Of the weights and of the vocabularies, the loader takes the first kind that it finds, and ignores the others.
_WEIGHTS = (("model.safetensors", "model-*.safetensors"), ("pytorch_model.bin", "pytorch_model-*.bin"))
_VOCABULARIES = (("tokenizer.json",), ("vocab.*", "merges.txt", "*.model"))
_WITH_VOCABULARY = ("Transformer", "StaticEmbedding")
_WITH_WEIGHTS = (*_WITH_VOCABULARY, "Dense")
_KEEPING_DIMENSION = ("Transformer", "Normalize", "Dropout", "LayerNorm")


class Transformer(NamedTuple):
    layers: int
    width: int
    operations: int  # for one token in one layer: twice the number of its weights


class EncoderFiles:
    """A model's folder. Opening it raises `InputError` if it holds no model, or one that needs custom code.

    sentence-transformers refuses such code too, but it advises a setting that we do not offer, and where it has
    a stock class for the model it uses that one, with weights that were not made for it.
    """

    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self.folder = folder
        if not any((folder / marker).is_file() for marker in ("modules.json", "config.json")):
            raise InputError(
                f"The encoder {name!r} is no model: it has neither modules.json nor config.json, or only links that "
                "lead nowhere. Give a folder that `save` wrote or `cp -rL` copied, or a model's name on the hub."
            )
        try:
            listing = folder / "modules.json"
            listed = json.loads(listing.read_bytes()) if listing.is_file() else None
            classes = [(str(module["type"]), folder / module["path"]) for module in listed or ()]
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise self._damaged("modules.json cannot be read") from error
        self._modules = [(kind.rpartition(".")[2], part) for kind, part in classes] or [("Transformer", folder)]
        self.is_plain = not classes

        own_code = [kind for kind, _ in classes if not kind.startswith("sentence_transformers.")]
        for path in self._matching(_SETTINGS):
            own_code += _named_code(self._settings(path))
        if own_code:
            raise InputError(
                f"The encoder {name!r} needs code of its own ({own_code[0]}), which gramtune never runs. "
                "Choose another encoder, or embed the texts yourself and give them as `vectors`."
            )

    def without_weights(self) -> list[Path]:
        """The folders of the modules whose weights are missing, wholly or in part."""
        lacking = []
        for kind, part in self._modules:
            present = {path.name for path in _first_kind(part, _WEIGHTS)}
            indexes = [self._settings(path).get("weight_map", {}) for path in part.glob("*.index.json")]
            has_all_shards = any(set(index.values()) <= present for index in indexes)
            has_single_file = any("-" not in name for name in present)
            if kind in _WITH_WEIGHTS and not (has_all_shards or has_single_file):
                lacking.append(part)
        return lacking

    def complete(self) -> Self:
        """These files. Raises an `InputError` if a file is missing."""
        if self.without_weights():
            raise self._damaged("its weights (model.safetensors) are missing")
        for kind, part in self._modules:
            if kind in _WITH_VOCABULARY and not _first_kind(part, _VOCABULARIES):
                raise self._damaged("its tokenizer.json is missing")
            if kind in ("Transformer", "Pooling", "Dense") and not (part / "config.json").is_file():
                raise self._damaged(f"the config.json of its {kind} module is missing")
        return self

    def digest(self) -> str:
        """A hash of the files that decide the vectors, the same wherever they lie and whatever lies beside them."""
        paths = self._matching(_SETTINGS)
        for part in self._parts():
            paths += _first_kind(part, _WEIGHTS) + _first_kind(part, _VOCABULARIES)
        total = hashlib.sha256()
        for relative in sorted({path.relative_to(self.folder).as_posix() for path in paths}):
            with (self.folder / relative).open("rb") as file:
                total.update(relative.encode() + hashlib.file_digest(file, "sha256").digest())
        return total.hexdigest()[:32]

    def dimension(self) -> int | None:
        """The length of a vector, or None for a model so unusual that only running it tells."""
        dimension = self._settings(self.folder / "config.json").get("hidden_size") if self.is_plain else None
        for kind, part in self._modules:
            settings = self._settings(part / "config.json")
            if kind == "Pooling":
                flags = [key for key, chosen in settings.items() if key.startswith("pooling_mode_") and chosen]
                modes = settings.get("pooling_mode") or flags
                width = settings.get("embedding_dimension") or settings.get("word_embedding_dimension")
                dimension = width and width * (1 if isinstance(modes, str) else len(modes))
            elif kind == "Dense":
                dimension = settings.get("out_features")
            elif kind not in _KEEPING_DIMENSION:
                dimension = None
        truncated = self._settings(self.folder / "config_sentence_transformers.json").get("truncate_dim")
        return int(dimension) if dimension and not truncated else None

    def transformer(self) -> Transformer | None:
        """The shape of the transformer that the model starts with, if its settings tell."""
        kind, part = self._modules[0]
        settings = self._settings(part / "config.json")
        width = _first_number(settings, ("hidden_size", "dim", "d_model"))
        layers = _first_number(settings, ("num_hidden_layers", "n_layers", "num_layers"))
        if kind != "Transformer" or not (width and layers):
            return None
        inner = _first_number(settings, ("intermediate_size", "hidden_dim", "d_ff")) or 4 * width
        return Transformer(layers, width, 2 * width * (4 * width + 2 * inner))

    def _parts(self) -> set[Path]:
        """The modules' folders. A router's modules are not in modules.json, but their folders are named alike."""
        return {self.folder, *(part for _, part in self._modules), *self.folder.glob("*[0-9]_[A-Z]*/")}

    def _matching(self, patterns: tuple[str, ...]) -> list[Path]:
        return sorted(path for part in self._parts() for pattern in patterns for path in part.glob(pattern))

    def _settings(self, path: Path) -> dict[str, Any]:
        try:
            settings = json.loads(path.read_bytes()) if path.is_file() else {}
        except (OSError, ValueError) as error:
            raise self._damaged(f"{path.name} cannot be read") from error
        return settings if isinstance(settings, dict) else {}

    def _damaged(self, fault: str) -> InputError:
        return InputError(
            f"The encoder {self.name!r} is incomplete or damaged: {fault}. Copy or download {self.folder} again, "
            "with the files that its links point to (cp -rL)."
        )


def _named_code(settings: dict[str, Any]) -> Iterator[str]:
    """The settings, at any depth, that would have transformers import classes or fetch compiled kernels."""
    for key, value in settings.items():
        if key in ("auto_map", "use_kernels", "kernel_config") and value:
            yield key
        elif key.endswith("_implementation") and "/" in str(value):
            yield str(value)
        elif isinstance(value, dict):
            yield from _named_code(value)


def _first_kind(folder: Path, kinds: tuple[tuple[str, ...], ...]) -> list[Path]:
    """The files of the first kind that the folder has. A kind is some patterns of file names."""
    for patterns in kinds:
        paths = [path for pattern in patterns for path in folder.glob(pattern) if path.is_file()]
        if paths:
            return paths
    return []


def _first_number(settings: dict[str, Any], keys: tuple[str, ...]) -> int:
    for key in keys:
        if isinstance(settings.get(key), int):
            return int(settings[key])
    return 0


def require_extra(name: str) -> None:
    """Raise unless sentence-transformers is installed, without the seconds that importing it takes."""
    if importlib.util.find_spec("sentence_transformers") is None:
        raise InputError(
            f"The encoder {name!r} needs the extra `embeddings`. In gramtune's folder, run: pip install '.[embeddings]'"
        )


def family_prompt(name: str) -> str | None:
    """The prompt that an encoder's makers ask for in its description, though its files do not name it."""
    if re.search(r"(?<![a-z0-9])e5-(small|base|large)(?!.*instruct)", name.lower()):
        return "query: "
    return None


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
            snapshot = _snapshot(repository, wanted_revision, must_know_modules=True)
            if snapshot:
                EncoderFiles(name, snapshot).complete()
                return snapshot

    from gramtune.encoders.model import download

    for tried_revision, repository in product(dict.fromkeys([wanted_revision, revision]), repositories):
        try:
            download(repository, tried_revision or None)
            reason = "its files are not in the cache"
        except Exception as error:  # The hub's client lets its HTTP library's own errors through.
            reason = str(error).strip().partition("\n")[0][:200]
        with suppress(ValueError):  # The hub's client raises it for a name that no repository could have.
            snapshot = _snapshot(repository, tried_revision, must_know_modules=False)
            if snapshot:
                return snapshot
    raise InputError(
        f"The encoder {name!r} is no folder, and cannot be fetched from the hub ({reason}). Check the spelling and "
        "the network, run `hf auth login` if it is private, or copy the model's folder here and give its path."
    )


def _snapshot(repository: str, revision: str, must_know_modules: bool) -> Path | None:
    """The repository's folder in the hub's cache, if it is there.

    Args:
        must_know_modules: the cache must know whether the repository has a modules.json. If only transformers has
            fetched a sentence encoder, the cache lacks that file, and the encoder would pass for a plain transformer.
    """
    from huggingface_hub import try_to_load_from_cache

    home = os.environ.get("SENTENCE_TRANSFORMERS_HOME")
    # Each answer is a path, None if the cache does not know, or a marker if the repository has no such file.
    modules = try_to_load_from_cache(repository, "modules.json", home, revision or None)
    config = try_to_load_from_cache(repository, "config.json", home, revision or None)
    if must_know_modules and modules is None:
        return None
    for path in (modules, config):
        if isinstance(path, str):
            return Path(path).parent
    return None
