"""A throwaway PostgreSQL server on loopback, and a PgBouncer in front of it."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import psycopg

PASSWORD = "s3cret-pw"
_USER = "nobody" if os.geteuid() == 0 else None  # Both programs refuse to run as root.


def find_binaries():
    program = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return program and Path(program).resolve().parent


def find_pgbouncer():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server:
    def __init__(self, durable=False):
        self.port = free_port()
        self._folder = Path(tempfile.mkdtemp(prefix="gramtune-postgres-"))
        # The zone is far from UTC, so that heartbeats in local time would look stale.
        self._settings = {"port": self.port, "listen_addresses": "127.0.0.1", "timezone": "Asia/Tokyo"}
        self._settings |= {"unix_socket_directories": self._folder, "fsync": "on" if durable else "off"}
        # Under this default, a worker that did not choose its own level would miss the other workers' trials.
        self._settings["default_transaction_isolation"] = "'repeatable read'"

    def __enter__(self):
        if _USER:
            shutil.chown(self._folder, _USER)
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

    def new_database(self, options=""):
        name = f"db_{uuid.uuid4().hex}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def drop_database(self, url):
        """Its hundreds of files are far quicker to delete before the system has written them to the disk."""
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def _call(self, program, *arguments):
        command = [find_binaries() / program, "-D", "data", *arguments]
        subprocess.run(command, cwd=self._folder, user=_USER, check=True, stdout=subprocess.DEVNULL)


class PgBouncer:
    """In transaction mode, with the fewest sessions that gramtune needs, which it hands out in turn."""

    SESSIONS = 3

    def __init__(self, server):
        self.port = free_port()
        self._server = server
        self._folder = Path(tempfile.mkdtemp(prefix="gramtune-pgbouncer-"))

    def __enter__(self):
        if _USER:
            shutil.chown(self._folder, _USER)
        settings = {"listen_addr": "127.0.0.1", "listen_port": self.port, "unix_socket_dir": "", "logfile": "log"}
        settings |= {"auth_type": "md5", "auth_file": "users", "server_login_retry": 1}
        settings["query_wait_timeout"] = 2  # By default it hides an outage of the server for two minutes.
        settings |= {"pool_mode": "transaction", "default_pool_size": self.SESSIONS, "server_round_robin": 1}
        lines = ["[databases]", f"* = host=127.0.0.1 port={self._server.port}", "[pgbouncer]"]
        (self._folder / "ini").write_text("\n".join(lines + [f"{key} = {value}" for key, value in settings.items()]))
        (self._folder / "users").write_text(f'"tester" "{PASSWORD}"\n')
        self._process = subprocess.Popen([find_pgbouncer(), "--quiet", "ini"], cwd=self._folder, user=_USER)
        while self._process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return self
            time.sleep(0.02)
        raise RuntimeError(f"PgBouncer did not start; see {self._folder}")

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)

    def in_front_of(self, url):
        return url.replace(f":{self._server.port}/", f":{self.port}/")
