"""A throwaway PostgreSQL server on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

PASSWORD = "s3cret-pw"


def find_binaries():
    program = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return program and Path(program).resolve().parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server:
    def __init__(self, durable=False):
        self.port = free_port()
        self._folder = Path(tempfile.mkdtemp(prefix="gramtune-postgres-"))
        self._user = "nobody" if os.geteuid() == 0 else None  # The server refuses to run as root.
        # The zone is far from UTC, so that heartbeats in local time would look stale.
        self._settings = {"port": self.port, "listen_addresses": "127.0.0.1", "timezone": "Asia/Tokyo"}
        self._settings |= {"unix_socket_directories": self._folder, "fsync": "on" if durable else "off"}
        # Under this default, a worker that did not choose its own level would miss the other workers' trials.
        self._settings["default_transaction_isolation"] = "'repeatable read'"

    def __enter__(self):
        if self._user:
            shutil.chown(self._folder, self._user)
        (self._folder / "password").write_text(PASSWORD)
        self._call("initdb", "-U", "tester", "--pwfile=password", "-A", "md5", "-E", "UTF8", "--no-locale", "-N")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        options = " ".join(f"-c {key}={value}" for key, value in self._settings.items())
        self._call("pg_ctl", "start", "-w", "-l", "log", "-o", options)

    def stop(self):
        self._call("pg_ctl", "stop", "-w", "-m", "fast")

    def url(self, database):
        return f"postgresql://tester:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"db_{uuid.uuid4().hex}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def drop_database(self, url):
        """Its hundreds of files are far quicker to delete before the system has written them to the disk."""
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def _call(self, program, *arguments):
        command = [find_binaries() / program, "-D", "data", *arguments]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL)
