"""The files of a sentence-transformers model: finding them in a folder or on the hub, and inspecting them."""

import hashlib
import importlib.util
import json
import sys
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, Self

from gramtune import console
from gramtune.errors import InputError

_SETTINGS = ("modules.json", "config*.json", "sentence_*_config.json", "router_config.json", "tokenizer_config.json")
# In each of these two, the loader takes the first kind that it finds, so the others do not count.
_WEIGHTS = (("model.safetensors", "model-*.safetensors"), ("pytorch_model.bin", "pytorch_model-*.bin"))
_VOCABULARIES = (("tokenizer.json",), ("vocab.*", "merges.txt", "*.model"))
_WITH_VOCABULARY = ("Transformer", "StaticEmbedding")
_WITH_WEIGHTS = (*_WITH_VOCABULARY, "Dense")
_KEEPING_DIMENSION = ("Transformer", "Normalize", "Dropout", "LayerNorm")


class EncoderFiles:
    """A model's folder. Opening it raises `InputError` if it holds no model, or one that needs custom code.

    sentence-transformers refuses such code too, but it advises a setting that we do not offer, and where it has
    a stock class for the model it uses that one, with weights that were not made for it.
    """

    def __init__(self, name: str, folder: Path) -> None:
        self.name, self.folder = name, folder
        if not any((folder / marker).is_file() for marker in ("modules.json", "config.json")):
            raise InputError(
                f"The encoder {name!r} is not a sentence-transformers model: it has neither modules.json nor "
                "config.json. Give the folder that `SentenceTransformer.save` wrote, or a model's name on the hub."
            )
        try:
            listed = (folder / "modules.json").is_file() and json.loads((folder / "modules.json").read_bytes())
            classes = [(str(module["type"]), folder / module["path"]) for module in listed or ()]
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise self._damaged("modules.json cannot be read") from error
        self._modules = [(kind.rpartition(".")[2], part) for kind, part in classes] or [("Transformer", folder)]
        self._plain_transformer = not classes

        own_code = [kind for kind, _ in classes if not kind.startswith("sentence_transformers.")]
        own_code += [code for path in self._matching(_SETTINGS) for code in _named_code(self._settings(path))]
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
            whole = any(set(index.values()) <= present for index in indexes) or any("-" not in name for name in present)
            if kind in _WITH_WEIGHTS and not whole:
                lacking.append(part)
        return lacking

    def complete(self) -> Self:
        """These files, unless one is missing."""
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
        dimension = self._settings(self.folder / "config.json").get("hidden_size") if self._plain_transformer else None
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

    def operations_per_token(self) -> float:
        """Twice the number of weights in the transformer's layers, where nearly all the time goes."""
        total = 0.0
        for kind, part in self._modules:
            if kind == "Transformer":
                settings = self._settings(part / "config.json")
                width = _first_number(settings, ("hidden_size", "dim", "d_model"), 768)
                inner = _first_number(settings, ("intermediate_size", "hidden_dim", "d_ff"), 4 * width)
                layers = _first_number(settings, ("num_hidden_layers", "n_layers", "num_layers"), 12)
                total += 2 * layers * width * (4 * width + 2 * inner)
        return total

    def _parts(self) -> set[Path]:
        """The modules' folders. A router does not list its own in modules.json, but names them like the others."""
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
            f"The encoder {self.name!r} is incomplete or damaged: {fault}. Copy or download {self.folder} again."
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
    matches = ([path for pattern in kind for path in folder.glob(pattern) if path.is_file()] for kind in kinds)
    return next(filter(None, matches), [])


def _first_number(settings: dict[str, Any], keys: tuple[str, ...], default: int) -> int:
    return next((settings[key] for key in keys if isinstance(settings.get(key), int)), default)


def require_extra(name: str) -> None:
    """Raise unless sentence-transformers is installed, without the seconds that importing it takes."""
    if importlib.util.find_spec("sentence_transformers") is None:
        raise InputError(
            f"The encoder {name!r} needs the extra `embeddings`. In gramtune's folder, run: pip install '.[embeddings]'"
        )


def locate(name: str, revision: str = "") -> tuple[EncoderFiles, str]:
    """An encoder's files, and their commit on the hub, which is empty for a folder.

    `revision` is only a preference, since other commits often have the same files.
    """
    if name and (folder := Path(name).expanduser()).is_dir():
        return EncoderFiles(name, folder.resolve()).complete(), ""
    require_extra(name)
    from huggingface_hub.utils import disable_progress_bars

    repositories = [name] if "/" in name else [f"sentence-transformers/{name}", name]
    for commit, repository in product([revision, None] if revision else [None], repositories):
        try:
            with nullcontext() if sys.stderr.isatty() else disable_progress_bars():
                files = _from_hub(name, repository, commit)
            return files, files.folder.name
        except InputError:
            raise
        except Exception as error:  # the hub's client lets its HTTP library's own errors through
            reason = str(error.__cause__ or error).strip().partition("\n")[0][:200]
    raise InputError(
        f"The encoder {name!r} is no folder, and cannot be fetched from the hub ({reason}). Check the spelling and "
        "the network, run `hf auth login` if the model is private, or copy the model's folder here and give its path."
    )


def _from_hub(name: str, repository: str, commit: str | None) -> EncoderFiles:
    """An earlier download is used without asking the hub, so a resumed run needs no network and keeps its encoder."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    if isinstance(modules := try_to_load_from_cache(repository, "modules.json", revision=commit), str):
        with suppress(InputError):  # what is missing is downloaded below
            return EncoderFiles(name, Path(modules).parent).complete()

    # Settings come first, so that a model which must be refused costs no large download. No code is fetched.
    download = partial(snapshot_download, repository, ignore_patterns=["onnx/*", "openvino/*", "coreml/*"])
    files = EncoderFiles(name, Path(download(revision=commit, allow_patterns=["*.json", "*.txt", "*.model"])))
    for weights in ("model*.safetensors", "pytorch_model*.bin"):
        if patterns := [(part / weights).relative_to(files.folder).as_posix() for part in files.without_weights()]:
            console.notice(f"Downloading the encoder {repository} ({weights})")
            download(revision=files.folder.name, allow_patterns=patterns)
    return files.complete()
