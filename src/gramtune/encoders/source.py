"""Finding an encoder's folder: the user's own, or a download from the Hugging Face hub."""

import importlib.util
import re
import sys
from contextlib import suppress
from pathlib import Path

from gramtune import console
from gramtune.encoders.files import EncoderFiles
from gramtune.errors import InputError

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
_DEFAULT_OWNER = "sentence-transformers"
_OTHER_RUNTIMES = ["onnx/*", "openvino/*", "coreml/*"]
_EXAMPLE = "sentence-transformers/all-MiniLM-L6-v2"


def require_extra(name: str) -> None:
    """Raise unless sentence-transformers is installed, without the seconds that importing it takes."""
    if importlib.util.find_spec("sentence_transformers") is None:
        raise InputError(
            f"The encoder {name!r} needs the extra `embeddings`. In gramtune's folder, run: pip install '.[embeddings]'"
        )


def locate(name: str, revision: str = "") -> tuple[EncoderFiles, str]:
    """An encoder's files, and their commit on the hub, which is empty for a folder.

    A copy that was downloaded earlier is used without asking the hub, so a resumed run needs no network and
    keeps its encoder. `revision` is only a preference, since other commits often have the same files.
    """
    if name and (folder := Path(name).expanduser()).is_dir():
        files = EncoderFiles(name, folder.resolve())
    elif not _HUB_NAME.fullmatch(name):
        raise InputError(
            f"The encoder {name!r} is no folder. Give a sentence-transformers model's folder, "
            f"or its name on the hub, such as {_EXAMPLE!r}."
        )
    else:
        require_extra(name)
        if revision:
            with suppress(InputError):
                return _from_hub(name, revision)
        return _from_hub(name, None)
    files.require_complete()
    return files, ""


def _from_hub(name: str, revision: str | None) -> tuple[EncoderFiles, str]:
    from huggingface_hub import try_to_load_from_cache

    repository = name if "/" in name else f"{_DEFAULT_OWNER}/{name}"
    with suppress(ValueError, OSError):  # what is absent or incomplete is downloaded below
        for marker in ("modules.json", "config.json"):
            if isinstance(path := try_to_load_from_cache(repository, marker, revision=revision), str):
                files = EncoderFiles(name, Path(path).parent)
                files.require_complete()
                # Other programs fetch config.json and the weights, but not the list of modules.
                if marker == "modules.json" or try_to_load_from_cache(repository, "modules.json", revision=revision):
                    return files, files.folder.name

    # Settings come first, so that a model which must be refused costs no large download. No code is fetched.
    folder = _download(name, repository, revision, ["*.json", "*.txt", "*.model"])
    files = EncoderFiles(name, folder)
    console.notice(f"Downloading the encoder {repository}")
    _download(name, repository, folder.name, ["model*.safetensors", "*/model*.safetensors"])
    if lacking := files.without_weights():
        patterns = [(part / "pytorch_model*.bin").relative_to(folder).as_posix() for part in lacking]
        _download(name, repository, folder.name, patterns)
    files.require_complete()
    return files, folder.name


def _download(name: str, repository: str, revision: str | None, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import are_progress_bars_disabled, disable_progress_bars, enable_progress_bars

    if silenced := not sys.stderr.isatty() and not are_progress_bars_disabled():
        disable_progress_bars()
    try:
        return Path(
            snapshot_download(repository, revision=revision, allow_patterns=patterns, ignore_patterns=_OTHER_RUNTIMES)
        )
    except Exception as error:  # the hub's client lets its HTTP library's own errors through
        raise InputError(_download_failure(name, error)) from error
    finally:
        if silenced:
            enable_progress_bars()


def _download_failure(name: str, error: BaseException) -> str:
    cause = error.__cause__ or error
    statuses = {getattr(getattr(link, "response", None), "status_code", None) for link in (error, cause)}
    if statuses & {401, 403, 404} or type(error).__name__ == "HFValidationError":
        return (
            f"The encoder {name!r} is no folder, and the hub has no model of that name that you may read. Check the "
            f"spelling (such as {_EXAMPLE!r}), or run `hf auth login` if the model is private or gated."
        )
    if isinstance(error, OSError) and error.filename:
        return (
            f"The encoder {name!r} cannot be saved in {error.filename}: {error.strerror}. "
            "Check the permissions and free space, or set HF_HOME to another folder."
        )
    reason = str(cause).strip().partition("\n")[0][:200] or type(cause).__name__
    return (
        f"The encoder {name!r} is not on this machine, and the hub cannot be reached ({reason}). Connect to the "
        "network and unset HF_HUB_OFFLINE, or copy the model's folder here and give its path."
    )
