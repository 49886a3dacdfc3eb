"""The files of a sentence-transformers model: inspecting them without loading the model."""

import hashlib
import importlib.util
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

from gramtune.runtime.errors import InputError

_SETTINGS = ("modules.json", "config*.json", "sentence_*_config.json", "router_config.json", "tokenizer_config.json")
# Of the weights and of the vocabularies, the loader takes the first kind that it finds, and ignores the others.
WEIGHTS = (("model.safetensors", "model-*.safetensors"), ("pytorch_model.bin", "pytorch_model-*.bin"))
_VOCABULARIES = (("tokenizer.json",), ("vocab.*", "merges.txt", "*.model"))
_WITH_VOCABULARY = ("Transformer", "StaticEmbedding")
_WITH_WEIGHTS = (*_WITH_VOCABULARY, "Dense")
# These settings make transformers import an encoder's own classes, fetch compiled kernels, or load another model.
_CODE_KEYS = ("auto_map", "use_kernels", "kernel_config", "quantization_config", "base_model_name_or_path")
_BUILT_IN_IMPLEMENTATIONS = (None, "eager", "sdpa")
_WIDTH_KEYS = ("hidden_size", "dim", "d_model")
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
                f"The encoder {name!r} is not a model: its folder has neither modules.json nor config.json, or only "
                "broken links to them. Give a folder that sentence-transformers saved or that `cp -rL` copied, or a "
                "model's name on the Hugging Face hub."
            )
        try:
            listing = folder / "modules.json"
            listed = json.loads(listing.read_bytes()) if listing.is_file() else None
            classes = [(str(module["type"]), folder / module["path"]) for module in listed or ()]
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise self._damaged("modules.json cannot be read") from error
        self._modules = [(kind.rpartition(".")[2], part) for kind, part in classes] or [("Transformer", folder)]
        self.is_plain = not classes
        self.first_module = self._modules[0][1]

        own_code = [kind for kind, _ in classes if not kind.startswith("sentence_transformers.")]
        for path in self._matching((*_SETTINGS, "adapter_config.json", "*processor_config.json")):
            own_code += _named_code(self._settings(path))
        if own_code:
            raise InputError(
                f"The encoder {name!r} needs code of its own ({own_code[0]}), which gramtune never runs. "
                "Choose another encoder, or embed the texts yourself and give them as `vectors`."
            )

    def _without_weights(self) -> list[Path]:
        """The folders of the modules whose weights are missing, wholly or in part."""
        lacking = []
        for kind, part in self._modules:
            present = {path.name for path in _first_kind(part, WEIGHTS)}
            indexes = [self._settings(path).get("weight_map", {}) for path in part.glob("*.index.json")]
            has_all_shards = any(set(index.values()) <= present for index in indexes)
            has_single_file = any("-" not in name for name in present)
            if kind in _WITH_WEIGHTS and not (has_all_shards or has_single_file):
                lacking.append(part)
        return lacking

    def complete(self) -> Self:
        """These files. Raises an `InputError` if a file is missing."""
        if self._without_weights():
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
        for part in self.module_folders():
            paths += _first_kind(part, WEIGHTS) + _first_kind(part, _VOCABULARIES)
        total = hashlib.sha256()
        for relative in sorted({path.relative_to(self.folder).as_posix() for path in paths}):
            with (self.folder / relative).open("rb") as file:
                total.update(relative.encode() + hashlib.file_digest(file, "sha256").digest())
        return total.hexdigest()[:32]

    def dimension(self) -> int | None:
        """The length of a vector, or None for a model so unusual that only running it tells."""
        dimension: int | None = None
        if self.is_plain:
            dimension = _first_number(self._settings(self.folder / "config.json"), _WIDTH_KEYS)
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
        width = _first_number(settings, _WIDTH_KEYS)
        layers = _first_number(settings, ("num_hidden_layers", "n_layers", "num_layers"))
        if kind != "Transformer" or not (width and layers):
            return None
        inner = _first_number(settings, ("intermediate_size", "hidden_dim", "d_ff")) or 4 * width
        return Transformer(layers, width, 2 * width * (4 * width + 2 * inner))

    def first_layers(self, count: int) -> dict[str, Any]:
        """The settings under which only the transformer's first layers are loaded. Some list a value for each layer."""
        shape = self.transformer()
        assert shape
        changes: dict[str, Any] = {"num_hidden_layers": count}
        for key, value in self._settings(self.first_module / "config.json").items():
            if isinstance(value, list) and len(value) == shape.layers:
                changes[key] = value[:count]
        return changes

    def lacks_sentencepiece(self) -> bool:
        """Whether the only vocabulary is a SentencePiece model, and the libraries that read one are missing."""
        folder = self.first_module
        if (folder / "tokenizer.json").is_file() or not any(folder.glob("*.model")):
            return False
        return not all(importlib.util.find_spec(name) for name in ("sentencepiece", "google", "google.protobuf"))

    def module_folders(self) -> set[Path]:
        """The modules' folders. A router's modules are not in modules.json, but their folders are named alike."""
        return {self.folder, *(part for _, part in self._modules), *self.folder.glob("*[0-9]_[A-Z]*/")}

    def _matching(self, patterns: tuple[str, ...]) -> list[Path]:
        return sorted(path for part in self.module_folders() for pattern in patterns for path in part.glob(pattern))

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
        if key in _CODE_KEYS and value:
            yield key
        elif key.endswith("_implementation") and value not in _BUILT_IN_IMPLEMENTATIONS:
            yield f"{key} = {value}"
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
