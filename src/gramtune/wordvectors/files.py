"""Finding a model's vocabulary and its table of vectors, in a folder or on the Hugging Face hub."""

import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

from gramtune.runtime.errors import InputError

_SUBFOLDERS = ("", "0_StaticEmbedding/", "0_Transformer/")
_VOCABULARIES = ("tokenizer.json", "vocab.txt", "vocab.json")
_TABLES_OF_STATIC_MODELS = ("embeddings", "embedding.weight")
_TABLES_OF_TRANSFORMERS = (
    "word_embeddings.weight", "tok_embeddings.weight", "embed_tokens.weight", "shared.weight", "wte.weight",
)  # fmt: skip

_Fetch = Callable[[str], Path | None]
"""Gives the path of a model's file, or None if the model has no such file."""


class TableFiles(NamedTuple):
    """`weights` is the safetensors file that has the table. `revision` is the commit on the hub, or "" for a folder."""

    vocabulary: Path
    weights: Path
    revision: str = ""


def locate(name: str) -> TableFiles:
    """The files of a folder, or of a model on the hub, whose name may end in `@revision`."""
    folder = Path(name).expanduser()
    if folder.is_file():
        raise InputError(
            f"The word vectors {name!r} are a single file, but gramtune cannot read files of GloVe, word2vec or "
            "fastText. Name a model on the Hugging Face hub, or a model's folder with a model.safetensors and a "
            "vocabulary."
        )
    if not folder.is_dir():
        if _is_path(name):
            raise InputError(f"The folder {name!r}, which `word_vectors` names, does not exist. Check the path.")
        return _from_hub(name)
    # A copy of the hub's own folder for a model keeps the files one level down.
    folder = min(folder.glob("snapshots/*/"), default=folder)
    return _files(name, lambda file: folder / file if (folder / file).is_file() else None)


def table_key(name: str, keys: Iterable[str]) -> str:
    """Which of a model's tensors is the table of token vectors."""
    for key in sorted(keys, key=len):
        if key in _TABLES_OF_STATIC_MODELS or key.endswith(_TABLES_OF_TRANSFORMERS):
            return key
    raise InputError(
        f"The model {name!r} has no table of token vectors among its weights. For `word_vectors`, choose a model of "
        "the BERT, RoBERTa or XLM-R family, or a static embedding model."
    )


def _is_path(name: str) -> bool:
    """A name on the hub is `model` or `owner/model`. Only its revision may have further slashes."""
    repository = name.partition("@")[0]
    return repository.startswith((".", "~", "/")) or repository.endswith("/") or repository.count("/") > 1


def _files(name: str, fetch: _Fetch) -> TableFiles:
    for subfolder, file in product(_SUBFOLDERS, _VOCABULARIES):
        vocabulary = fetch(subfolder + file)
        if vocabulary:
            break
    else:
        raise InputError(
            f"The model {name!r} has no tokenizer.json, vocab.txt or vocab.json, so its tokens are unknown. Check the "
            "name. If it has only a SentencePiece file, save its `AutoTokenizer` and its weights to a folder."
        )
    if file == "vocab.txt":
        fetch(subfolder + "tokenizer_config.json")  # It says whether the vocabulary is in lower case.

    weights = fetch(subfolder + "model.safetensors")
    index = None if weights else fetch(subfolder + "model.safetensors.index.json")
    if index:
        with suppress(json.JSONDecodeError, LookupError):
            shards = json.loads(index.read_bytes())["weight_map"]
            weights = fetch(subfolder + shards[table_key(name, shards)])
    if not weights:
        raise InputError(
            f"The model {name!r} has no model.safetensors, and gramtune reads no other weights. Save it to a folder "
            "with transformers' `save_pretrained`, and give that folder as `word_vectors`."
        )
    return TableFiles(vocabulary, weights)


def _from_hub(name: str) -> TableFiles:
    """An earlier download is used without asking the hub, so a resumed run needs no network."""
    repository, _, revision = name.partition("@")
    repositories = [repository] if "/" in repository else [f"sentence-transformers/{repository}", repository]
    failure = None
    for fetch, repository in product((_cached, _downloaded), repositories):
        try:
            files = _files(name, partial(fetch, repository, revision or None))
        except Exception as error:  # The hub's client lets its HTTP library's own errors through.
            failure = error
            continue
        snapshot = next(folder for folder in files.weights.parents if folder.parent.name == "snapshots")
        return files._replace(revision=snapshot.name)
    if isinstance(failure, InputError):
        raise failure
    reason = str(failure).strip().partition("\n")[0].partition(". ")[0][:200]
    raise InputError(
        f"The word vectors {name!r} are not a local folder, and cannot be fetched from the hub ({reason}). Check the "
        "spelling and the network. Without a network, copy the model's tokenizer.json and model.safetensors into a "
        'folder, and name it: `word_vectors = "FOLDER"` under [data], or `init --word-vectors FOLDER`.'
    )


def _cached(repository: str, revision: str | None, file: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    path = try_to_load_from_cache(repository, file, _cache_folder(), revision)
    return Path(path) if isinstance(path, str) else None


def _downloaded(repository: str, revision: str | None, file: str) -> Path | None:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import RemoteEntryNotFoundError

    try:
        return Path(hf_hub_download(repository, file, revision=revision, cache_dir=_cache_folder()))
    except RemoteEntryNotFoundError:
        return None


def _cache_folder() -> str | None:
    """The folder in which encoders are kept, so that a model which serves both purposes is downloaded once."""
    return os.environ.get("SENTENCE_TRANSFORMERS_HOME")
