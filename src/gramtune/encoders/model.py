"""Running a sentence-transformers model. This is the only module that imports torch, which takes seconds."""

import json
import logging
import os
import pickle
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from sentence_transformers import SentenceTransformer
from transformers import AutoTokenizer
from transformers.utils import logging as transformers_logging

from gramtune.encoders.files import EncoderFiles
from gramtune.encoders.pieces import Piece, cut_to_fit
from gramtune.runtime.arrays import Array
from gramtune.runtime.errors import GramtuneError, InputError

_TOKENS_PER_CPU_BATCH = 1024  # larger batches fall out of the processor's cache, smaller ones multiply more slowly
_TOKENS_PER_GPU_BATCH = 16_384
_MOST_THREADS = 8  # more would only wait for Python's lock
_OPERATIONS_FOR_ONE_CORE = 1.5e9  # for less work, starting threads and waiting for them costs more than they save
_ERRORS_OF_DAMAGE = (
    OSError,
    EOFError,
    UnicodeDecodeError,
    json.JSONDecodeError,
    pickle.UnpicklingError,
    SafetensorError,
)


class EncoderModel:
    """A loaded model, on `GRAMTUNE_DEVICE` or else a GPU if there is one.

    With `inner` layers, only one further layer is loaded.
    """

    def __init__(self, files: EncoderFiles, cores: int, prompt: str | None, inner: range) -> None:
        # The tokenizer's own threads gain nothing here, and it would warn of them in every forked worker.
        os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
        name = files.name
        self._name = name
        self._cores = cores
        self._inner = inner
        shape = files.transformer()
        self._operations_per_token = shape.operations * (inner.stop or shape.layers) if shape else 0
        model = _load(files, inner)
        if set(model.modalities) & {"image", "audio", "video"}:
            # Such a model takes a text that looks like an address or a path for a file, and opens it.
            raise InputError(f"The encoder {name!r} also reads pictures or sound. Choose one for text alone.")
        # Models that read the last layer alone were fitted on float32, and must predict as they did.
        is_faster_in_bfloat16 = inner and model.device.type == "cpu" and _multiplies_bfloat16()
        self._model: Any = model.to(torch.bfloat16 if is_faster_in_bfloat16 else torch.float32).eval()
        if prompt is None:
            prompt = model.prompts.get(model.default_prompt_name or "") or ""
        self._prompt = prompt
        self._tokenizing = threading.Lock()  # a tokenizer changes its own settings on each call

    def embed(self, texts: Sequence[str]) -> Array:
        """(texts, d) for each text the mean of its pieces' vectors, weighted by their numbers of tokens."""
        # A tokenizer takes no lone surrogates.
        texts = [text.encode("utf-8", "replace").decode() for text in texts]
        try:
            pieces = sorted(self._pieces(texts), key=lambda piece: -piece.tokens)
            vectors = self._embed_pieces(pieces)
        except torch.OutOfMemoryError as error:
            raise GramtuneError(
                f"The GPU has too little free memory for the encoder {self._name!r}. "
                "Free some, or set GRAMTUNE_DEVICE=cpu to use the processor."
            ) from error
        except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
            raise _unusable(self._name, error) from error
        owners = np.array([piece.owner for piece in pieces])
        sizes = np.array([max(piece.tokens, 1) for piece in pieces])
        means = np.zeros((len(texts), vectors.shape[1]))
        np.add.at(means, owners, vectors * (sizes / np.bincount(owners, sizes)[owners])[:, None])
        return means.astype(np.float32)

    def _pieces(self, texts: list[str]) -> list[Piece]:
        tokenizer = getattr(self._model, "tokenizer", None)
        window = self._model.max_seq_length
        if not (callable(tokenizer) and window):  # a table of word vectors reads any length
            return [Piece(owner, text, len(text.split())) for owner, text in enumerate(texts)]

        def count(parts: list[str]) -> list[int]:
            tokens = tokenizer(parts, add_special_tokens=False, truncation=False, verbose=False)["input_ids"]
            return [len(ids) for ids in tokens]

        prompt_tokens = len(tokenizer(self._prompt)["input_ids"])
        return cut_to_fit(texts, count, max(window - prompt_tokens, 1))

    def _embed_pieces(self, pieces: list[Piece]) -> Array:
        if self._model.device.type != "cpu":
            return np.vstack([self._embed_batch(batch) for batch in _batches(pieces, _TOKENS_PER_GPU_BATCH)])
        batches = list(_batches(pieces, _TOKENS_PER_CPU_BATCH))
        operations = sum(piece.tokens + 2 for piece in pieces) * self._operations_per_token
        before = torch.get_num_threads()
        try:
            if len(batches) == 1 and operations < _OPERATIONS_FOR_ONE_CORE:
                torch.set_num_threads(1)
                return self._embed_batch(batches[0])
            return self._embed_in_threads(batches)
        finally:
            torch.set_num_threads(before)

    def _embed_in_threads(self, batches: list[list[str]]) -> Array:
        # One batch for each core is faster than all cores on one batch, where they wait after every small product.
        # New threads also escape the caller's limit on threads, and leave no OpenMP pool behind to be forked.
        threads = min(self._cores, len(batches), _MOST_THREADS)
        pool = ThreadPoolExecutor(threads, initializer=_use_cores, initargs=(self._cores // threads,))
        try:
            return np.vstack(list(pool.map(self._embed_batch, batches)))
        finally:
            pool.shutdown(cancel_futures=True)

    def _embed_batch(self, texts: list[str]) -> Array:
        with self._tokenizing:
            inputs = self._model.preprocess(texts, prompt=self._prompt or None)
        device = self._model.device
        inputs = {key: value.to(device) if torch.is_tensor(value) else value for key, value in inputs.items()}
        with torch.inference_mode():
            outputs = self._model(inputs)
            blocks = [outputs["sentence_embedding"][:, : self._model.truncate_dim].float()]
            if self._inner:
                layers = torch.stack([outputs["all_layer_embeddings"][layer] for layer in self._inner]).float()
                is_token = inputs["attention_mask"].bool()[:, :, None]
                # Averaging over the layers halves the width, and scored within 0.01 of keeping three layers apart.
                blocks.append((layers.mean(dim=0) * is_token).sum(dim=1) / is_token.sum(dim=1))
                blocks.append(layers.masked_fill_(~is_token, -torch.inf).amax(dim=2).mean(dim=0))
            vectors: Array = torch.cat(blocks, dim=1).cpu().numpy()
        return vectors


def _load(files: EncoderFiles, inner: range) -> SentenceTransformer:
    if files.lacks_sentencepiece():
        raise InputError(
            f"The encoder {files.name!r} has only a SentencePiece vocabulary, and the libraries that read it are "
            "missing. Run: pip install sentencepiece protobuf"
        )
    device = _chosen_device()
    try:
        with _quiet_loading(), _without_hub_kernels():
            model = SentenceTransformer(
                str(files.folder),
                device=device,
                trust_remote_code=False,
                local_files_only=True,
                model_kwargs={"dtype": torch.float32},
                config_kwargs=files.first_layers(inner.stop) | {"output_hidden_states": True} if inner else None,
            )
    except MemoryError:
        raise
    except Exception as error:  # Each library under the loader raises its own kinds of error.
        cause = _tokenizer_error(files) or error
        if not isinstance(cause, _ERRORS_OF_DAMAGE):
            raise _unusable(files.name, cause) from error
        raise InputError(
            f"The encoder {files.name!r} cannot be loaded ({_reason(cause)}). Copy or download {files.folder} again."
        ) from error

    transformer = model.transformers_model
    if transformer is not None:
        _limit_window(model, transformer)
        if inner and hasattr(transformer, "decoder"):
            if files.is_plain:  # The decoder of BART and its like serves only to write text.
                model[0].model = transformer.get_encoder()
            else:
                transformer.forward = partial(_with_encoder_states, transformer.forward)
    return model


def _chosen_device() -> str | None:
    device = os.environ.get("GRAMTUNE_DEVICE")
    if not device:
        return None
    try:
        torch.empty(1, device=device)
    except Exception as error:  # The kind of error depends on the device and on the build of torch.
        raise InputError(
            f"GRAMTUNE_DEVICE is {device!r}, which PyTorch cannot use here ({_reason(error)}). "
            "Set it to cpu or to a GPU such as cuda:0 or mps, or unset it."
        ) from error
    return device


def _limit_window(model: SentenceTransformer, transformer: Any) -> None:
    """RoBERTa and its like number the positions from after the padding's, so they read fewer tokens than they list."""
    positions = getattr(getattr(transformer, "embeddings", None), "position_embeddings", None)
    if isinstance(positions, torch.nn.Embedding) and positions.padding_idx is not None and model.max_seq_length:
        model.max_seq_length = min(model.max_seq_length, positions.num_embeddings - positions.padding_idx - 1)


def _with_encoder_states(forward: Any, **inputs: Any) -> Any:
    """The inner layers of a model with a decoder are those of its encoder."""
    outputs = forward(**inputs)
    outputs["hidden_states"] = outputs["encoder_hidden_states"]
    return outputs


def _tokenizer_error(files: EncoderFiles) -> Exception | None:
    """Why the tokenizer cannot be loaded, if it cannot. The model's loader hides that reason."""
    if not files.transformer():
        return None
    try:
        with _quiet_loading():
            AutoTokenizer.from_pretrained(files.first_module, trust_remote_code=False, local_files_only=True)
    except Exception as error:
        return error
    return None


def _unusable(name: str, error: Exception) -> InputError:
    return InputError(
        f"The encoder {name!r} cannot be run by sentence-transformers ({_reason(error)}). "
        "Choose another encoder, or embed the texts yourself and give them as `vectors`."
    )


def _reason(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line[:300]}"


def _multiplies_bfloat16() -> bool:
    """Whether the processor has instructions for bfloat16, which without them is far slower than float32."""
    capabilities: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    return bool(capabilities.get("amx_bf16") or capabilities.get("avx512_bf16"))


def _use_cores(cores: int) -> None:
    torch.get_num_threads()  # a thread's first call resets its count, which must not happen later
    torch.set_num_threads(cores)


def _batches(pieces: list[Piece], most_tokens: int) -> Iterator[list[str]]:
    """The texts of `pieces`, which come longest first, in runs of about `most_tokens` with their padding."""
    first = 0
    while first < len(pieces):
        size = max(most_tokens // (pieces[first].tokens + 2), 1)
        yield [piece.text for piece in pieces[first : first + size]]
        first += size


@contextmanager
def _without_hub_kernels() -> Iterator[None]:
    """Some architectures fetch compiled kernels while they are built, whatever their settings say."""
    before = os.environ.get("USE_HUB_KERNELS")
    os.environ["USE_HUB_KERNELS"] = "NO"
    try:
        yield
    finally:
        if before is None:
            del os.environ["USE_HUB_KERNELS"]
        else:
            os.environ["USE_HUB_KERNELS"] = before


@contextmanager
def _quiet_loading() -> Iterator[None]:
    """Hide the loader's own bar and notes, which would cut into gramtune's progress bar."""
    loggers = [logging.getLogger(name) for name in ("sentence_transformers", "transformers")]
    had_bars = transformers_logging.is_progress_bar_enabled()
    levels = [logger.level for logger in loggers]
    transformers_logging.disable_progress_bar()
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
        if had_bars:
            transformers_logging.enable_progress_bar()
