"""The flags that the study commands share, and the commands that messages suggest."""

import os
import shlex
import shutil
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from optuna.pruners import BasePruner
    from optuna.samplers import BaseSampler

    from gramtune.search.queue.callbacks import Callback
    from gramtune.search.storage.address import Address
    from gramtune.search.storage.database import Database

DEFAULT_OUT = Path("storage")


@dataclass(frozen=True)
class Options:
    """A command's flags, or the arguments of `gramtune.run`. An option that is None keeps the study file's value.

    Attributes:
        frames: a DataFrame or a path in place of a split's files.
        own_labels: what a metric function or registered estimator is given in place of each label, in class order.
        started: when the command began, by `time.monotonic`.
    """

    trials: int | None = None
    variants: Sequence[str] = ()
    workers: int | None = None
    data: Path | None = None
    name: str | None = None
    seed: int | None = None
    timeout: float | None = None
    out: Path = DEFAULT_OUT
    storage: str | None = field(default=None, repr=False)
    selected_share: float | None = None
    frames: Mapping[str, Any] = field(default_factory=dict)
    metric: str | Callable[..., float] | None = None
    sampler: "str | BaseSampler | None" = None
    pruner: "BasePruner | None" = None
    callbacks: Sequence["Callback"] = ()
    from_study: str | None = None
    own_labels: Mapping[str, Any] | None = None
    time_limit: float | None = None
    started: float = field(default_factory=time.monotonic, compare=False)

    @property
    def cache(self) -> Path:
        return self.out / ".cache"

    @property
    def address(self) -> "Address":
        from gramtune.search.storage.address import Address

        return Address.parse(self.storage or os.environ.get("GRAMTUNE_STORAGE"), self.out)

    def database(self) -> "Database":
        from gramtune.search.storage.database import Database

        return Database(self.address)

    def command(self, verb: str, *words: object, study: bool = True) -> str:
        """A command line that repeats these options, for the user to paste.

        Args:
            words: the command's arguments.
            study: whether the command takes a study, and so also the flags that choose its variants and data.
        """
        flags: list[tuple[str, object]] = [("--out", self.out if self.out != DEFAULT_OUT else None)]
        if study:
            flags += [("--variant", name) for name in self.variants]
            flags += [("--data", self.data), ("--name", self.name), ("--seed", self.seed)]
            flags += [("--selected-share", self.selected_share)]
        if verb in ("run", "worker"):
            flags += [("--trials", self.trials), ("--workers", self.workers), ("--from", self.from_study)]
            flags += [("--time-limit", self.time_limit)]
        remark = ""
        if self.storage or os.environ.get("GRAMTUNE_STORAGE"):
            if self.address.secrets:
                remark = "  # with the database's URL in GRAMTUNE_STORAGE"
            else:
                flags += [("--storage", self.address)]
        given: list[object] = []
        for flag, value in flags:
            if value is not None:
                given += [flag, value]
        return command_line(verb, *words, *given) + remark


def command_line(*words: object) -> str:
    """A gramtune command that runs as pasted, also where `make` set it up outside the PATH."""
    script = Path(sys.executable).with_name("gramtune")
    on_path = shutil.which("gramtune")
    if on_path and (not script.exists() or script.samefile(on_path)):
        program = ["gramtune"]
    elif script.exists():
        is_in_local_environment = script.parent.parent.parent == Path.cwd()  # such as .venv/bin/gramtune
        program = [str(script.relative_to(Path.cwd()) if is_in_local_environment else script)]
    else:
        program = [sys.executable, "-m", "gramtune"]
    return shlex.join([*program, *map(str, words)])
