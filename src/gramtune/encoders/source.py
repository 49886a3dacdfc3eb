"""Finding an encoder's folder: the user's own, or a download from the Hugging Face hub."""

import importlib.util
import sys
from contextlib import nullcontext, suppress
from functools import partial
from itertools import product
from pathlib import Path

from gramtune import console
from gramtune.encoders.files import EncoderFiles
from gramtune.errors import InputError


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
