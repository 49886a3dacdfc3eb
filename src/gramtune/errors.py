"""The errors and warnings that a user is meant to read."""

from gramtune.runtime.errors import (
    GramtuneError,
    GramtuneWarning,
    InputError,
    OutOfTime,
    WarningLog,
    is_machine_fault,
    quoted,
    suggestion,
    translate_os_errors,
    unreadable,
    warn,
)

__all__ = [
    "GramtuneError",
    "GramtuneWarning",
    "InputError",
    "OutOfTime",
    "WarningLog",
    "is_machine_fault",
    "quoted",
    "suggestion",
    "translate_os_errors",
    "unreadable",
    "warn",
]
