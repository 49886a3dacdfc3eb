"""Vectors from a frozen sentence encoder or plain transformer, computed once for each distinct text."""

import hashlib
import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gramtune import console
from gramtune.encoders.cache import EmbeddingCache
from gramtune.encoders.files import EncoderFiles, require_extra
from gramtune.encoders.hub import locate
from gramtune.machine import cores
from gramtune.runtime.arrays import Array
from gramtune.runtime.errors import InputError

if TYPE_CHECKING:
    from gramtune.encoders.model import EncoderModel

_METHOD_VERSION = 1  # raise it when the same files would give other vectors, as when texts are cut differently
_TOKENS_PER_CORE_AND_SAVE = 8000  # some seconds of work, which is all that an interrupt loses
_PROBE = "Is this the same encoder? Ça va, 123."
_PROBE_LENGTH = 32
_BYTES_PER_TOKEN = 4.0
_OPERATIONS_PER_CORE_SECOND = 45e9
_SECONDS_TO_IMPORT = 8.0


class EncoderIdentity(NamedTuple):
    """What a model file says of its encoder, in plain JSON values."""

    name: str  # the hub name or folder, as it was given
    revision: str  # the commit on the hub, or "" for a folder
    digest: str  # a hash of the weights, the vocabulary and the settings
    dimension: int  # the length of the last layer's vector
    probe: Sequence[float] = ()  # the start of one text's vector, which tells a copy that was saved in other files


class _Source(NamedTuple):
    """An encoder's files on this machine, with their commit on the hub and their hash."""

    files: EncoderFiles
    revision: str
    digest: str


class Encoder:
    """Embeds texts. Creating or unpickling one reads nothing, and only a text that is not cached imports torch.

    Args:
        name: a model's folder, or its name on the Hugging Face hub, which may end in `@revision`.
        cache_folder: where vectors are kept for other processes and later runs. With None, the latest stay in memory.
        expected: the encoder that a model was fitted with. Its revision is preferred. Any other encoder is refused.
        prompt: goes before each text, in place of the encoder's own.
        inner: whether each vector also has the mean and the maximum over the tokens of the `inner_layers`.
    """

    def __init__(
        self,
        name: str,
        cache_folder: Path | None = None,
        expected: EncoderIdentity | None = None,
        prompt: str | None = None,
        inner: bool = False,
    ) -> None:
        self.name = name
        self.cache_folder = cache_folder
        self.expected = expected
        self.prompt = prompt
        self.inner = inner

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy may be on another machine, so it looks for the files again, and insists that they are the same."""
        expected = vars(self).get("identity", self.expected)
        return type(self), (self.name, self.cache_folder, expected, self.prompt, self.inner)

    def to_json(self) -> dict[str, Any]:
        identity = self.expected or self.identity
        return identity._asdict() | {
            "probe": identity.probe or self.probe(),
            "prompt": self.prompt,
            "inner": self.inner,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Encoder":
        expected = EncoderIdentity(**{key: stored[key] for key in EncoderIdentity._fields})
        return cls(expected.name, None, expected, stored["prompt"], stored["inner"])

    @cached_property
    def identity(self) -> EncoderIdentity:
        """Finds the model, and downloads it if need be. Raises `InputError`, with the fix, if it cannot be used."""
        files, revision, digest = self._source
        dimension = files.dimension()
        if not dimension:
            dimension = self._cache.complete(["text"], self._run_model).shape[1] - sum(self.inner_widths)
        return EncoderIdentity(self.name, revision, digest, dimension)

    @cached_property
    def inner_layers(self) -> range:
        """The layers, counted from 1, whose outputs are averaged. The forward pass ends with the next layer.

        The first third knows little but the words. The last third of a plain encoder serves its pretraining task.
        """
        files = self._source.files
        shape = files.transformer() if self.inner else None
        if not shape:
            return range(0)
        stop = math.ceil(2 * shape.layers / 3) if files.is_plain else shape.layers
        return range(math.ceil(shape.layers / 3), stop)

    @property
    def inner_widths(self) -> list[int]:
        shape = self._source.files.transformer()
        return [shape.width] * 2 if shape and self.inner_layers else []

    def probe(self) -> list[float]:
        """The start of one fixed text's vector, by which a copy of the encoder is recognised."""
        return list(self.embed([_PROBE])[0, :_PROBE_LENGTH].tolist())

    def embed(self, texts: Iterable[str]) -> Array:
        """(texts, d) float32 vectors. A text longer than the model's window gets the mean of its pieces' vectors."""
        texts = list(texts)
        missing = {text: row for row, text in enumerate(dict.fromkeys(texts))}  # the row of each distinct text
        order = [missing[text] for text in texts]
        vectors = np.empty((len(missing), self.identity.dimension + sum(self.inner_widths)), np.float32)
        for text, vector in self._cache.read(list(missing)):
            vectors[missing.pop(text)] = vector
        if missing:
            with console.ProgressBar("Embedding", sum(map(_tokens, missing))) as bar:
                tokens = 0.0
                count = 0
                for chunk in _chunks(list(missing)):
                    vectors[[missing[text] for text in chunk]] = self._cache.complete(chunk, self._run_model)
                    tokens += sum(map(_tokens, chunk))
                    count += len(chunk)
                    bar.update(tokens, f"{count:,} of {len(missing):,} texts")
        return vectors if len(vectors) == len(order) else vectors[order]

    def seconds_for(self, texts: Iterable[str]) -> float:
        """Roughly how long `embed` would take on this machine's cores. It ignores a GPU, to avoid importing torch."""
        missing = dict.fromkeys(texts)
        for text, _ in self._cache.read(list(missing)):
            del missing[text]
        if not missing:
            return 0.0
        require_extra(self.name)
        shape = self._source.files.transformer()
        operations = 0.0
        if shape:
            layers = self.inner_layers.stop if self.inner_layers else shape.layers
            operations = sum(map(_tokens, missing)) * layers * shape.operations
        importing = 0 if "sentence_transformers" in sys.modules else _SECONDS_TO_IMPORT
        return importing + operations / (_OPERATIONS_PER_CORE_SECOND * cores())

    def move_cache_to_memory(self) -> None:
        """From now on write no file, and remember only the latest vectors."""
        self.cache_folder = None
        self._cache = EmbeddingCache(None)

    def _run_model(self, texts: list[str]) -> Array:
        return self._model.embed(texts)

    @cached_property
    def _source(self) -> _Source:
        expected = self.expected
        preferred_revision = expected.revision if expected and expected.name == self.name else ""
        files, revision = locate(self.name, preferred_revision)
        digest = files.digest()
        if expected and digest != expected.digest and not self._embeds_alike(files, expected):
            version = f"revision {expected.revision[:12]}" if expected.revision else f"digest {expected.digest[:12]}"
            raise InputError(
                f"The encoder {self.name!r} (digest {digest[:12]}) is not the one that the model was fitted with, "
                f"{expected.name!r} ({version}): their weights or settings differ. "
                "Provide that encoder, or fit the model again with this one."
            )
        return _Source(files, revision, digest)

    def _embeds_alike(self, files: EncoderFiles, expected: EncoderIdentity) -> bool:
        if not expected.probe:
            return False
        ours = Encoder(str(files.folder), prompt=self.prompt, inner=self.inner).probe()
        tolerance = 0.03 if self.inner else 1e-3  # One of the two machines may have used bfloat16.
        return len(ours) == len(expected.probe) and math.dist(ours, expected.probe) < tolerance * math.hypot(*ours)

    @cached_property
    def _cache(self) -> EmbeddingCache:
        digest = self._source.digest
        if self.prompt is not None:
            digest += "-" + hashlib.sha256(self.prompt.encode()).hexdigest()[:8]
        if self.inner_layers:
            digest += f"-layers-{self.inner_layers.start}-{self.inner_layers.stop}"
        if self.cache_folder is None:
            return EmbeddingCache(None)
        return EmbeddingCache(self.cache_folder / f"{digest}-{_METHOD_VERSION}.sqlite")

    @cached_property
    def _model(self) -> "EncoderModel":
        require_extra(self.name)
        from gramtune.encoders.model import EncoderModel

        return EncoderModel(self._source.files, cores(), self.prompt, self.inner_layers)


def _chunks(texts: Sequence[str]) -> Iterator[list[str]]:
    """Runs of texts of like length, which need little padding. Every process cuts the same texts alike."""
    chunk: list[str] = []
    tokens = 0.0
    most_tokens = _TOKENS_PER_CORE_AND_SAVE * cores()
    for text in sorted(texts, key=lambda text: (-len(text), text)):
        chunk.append(text)
        tokens += _tokens(text)
        if tokens >= most_tokens:
            yield chunk
            chunk = []
            tokens = 0.0
    if chunk:
        yield chunk


def _tokens(text: str) -> float:
    """A text's estimated tokens, with no tokenizer. Across scripts, bytes predict tokens better than characters do."""
    return 2 + len(text.encode("utf-8", "replace")) / _BYTES_PER_TOKEN
