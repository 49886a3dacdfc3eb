"""What a user is told of a storage that gramtune cannot use."""

from pathlib import Path

import optuna
import pytest

from gramtune.runtime.errors import InputError
from gramtune.search.storage.address import Address


def refusal(storage):
    with pytest.raises(InputError) as raised:
        Address.parse(storage, Path())
    return str(raised.value)


@pytest.mark.parametrize(
    ("storage", "cause"),
    [
        ("mysql+pymysql://user:s3cret@host/db", "is a mysql URL"),
        ("journal:///trials.log", "is a journal URL"),
        ("trials.log", "is not a database's URL"),
        ("user:s3cret@host/db", "is not a database's URL"),
        ("sqlite:///:memory:", "names a file"),
    ],
)
def test_the_refusal_names_the_cause_and_no_password(storage, cause):
    message = refusal(storage)
    assert cause in message
    assert "password" not in message
    assert "s3cret" not in message


def test_a_storage_object_is_named():
    storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend("trials.log"))
    assert "is a JournalStorage object" in refusal(storage)


def test_a_malformed_postgresql_url_gets_the_hint_on_passwords():
    assert "write @ as %40" in refusal("postgresql://user:s3@cret@host/db")
