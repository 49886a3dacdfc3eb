"""Real worker processes to start, kill and freeze; shared by the tests and the benchmarks."""

import multiprocessing
import os
import random
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import optuna
import psutil
from sklearn.base import BaseEstimator, RegressorMixin

import gramtune
from gramtune import cli
from gramtune.plan.options import Options
from gramtune.search.storage import catalogue
from tests.support import wait_for, write_study

# A fork server spares each worker the imports.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["gramtune.study.run", "optuna_dashboard", "sklearn.base", "pandas", "pytest"])


class Puppet(RegressorMixin, BaseEstimator):
    """A stand-in model that sleeps, waits while a file `hold` exists, and goes wrong on request.

    A fit that was held predicts the opposite, so that its late result can be told from that of a rerun.
    """

    def __init__(self, knob=0.0, seconds=0.0, flaw="none"):
        self.knob = knob
        self.seconds = seconds
        self.flaw = flaw

    def fit(self, texts, targets):
        time.sleep(self.seconds)
        self.sign_ = 1
        # The first fold is never held, so that a held trial has a fold score to show.
        while Path("hold").exists() and Path(f"started-{self.knob}").exists():
            self.sign_ = -1
            time.sleep(0.02)
        if Path("hold").exists():
            Path(f"started-{self.knob}").touch()
        if self.flaw == "raise":
            raise RuntimeError("the puppet broke")
        if self.flaw == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        return self

    def predict(self, texts):
        return np.cos([self.knob * len(text) for text in texts]) * (np.nan if self.flaw == "nan" else self.sign_)


def register_puppet():
    space = {"knob": {"low": 0.1, "high": 1.0}, "seconds": 0.001, "flaw": ["none", "raise", "die", "nan"]}
    gramtune.register_variant("puppet", Puppet, space)


def write_puppet_study(trials=4, flaw="none", seconds=0.001, **keys):
    space = {"flaw": flaw, "seconds": seconds}
    return write_study(data={"targets": ["x"]}, variants=["puppet"], space=space, trials=trials, **keys)


def _main(arguments, environment, log):
    os.setsid()
    os.environ.clear()
    os.environ.update(environment)
    sys.stderr = sys.stdout = log.open("w", buffering=1)
    sys.argv = ["gramtune", *map(str, arguments)]
    register_puppet()
    cli.main()


class Crew:
    """Each worker leads a process group, which stands for its machine."""

    def __init__(self):
        self._logs = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.alive:
            self.signal(worker, signal.SIGKILL)
            worker.kill()
            worker.join()

    @property
    def alive(self):
        return [worker for worker in self._logs if worker.is_alive()]

    def start(self, *arguments):
        log = Path(f"worker-{len(self._logs)}.log").resolve()
        log.touch()
        worker = _CONTEXT.Process(target=_main, args=(arguments, dict(os.environ), log))
        worker.start()
        self._logs[worker] = log
        return worker

    def worker(self, *flags):
        return self.start("worker", "study.toml", "--workers", 1, *flags)

    def signal(self, worker, number):
        with suppress(ProcessLookupError):
            os.killpg(worker.pid, number)

    def log(self, worker):
        return self._logs[worker].read_text()

    def finish(self, *workers, status=0, seconds=180):
        for worker in workers:
            worker.join(seconds)
            assert worker.exitcode == status, self.log(worker)


def counts(url, name="demo"):
    with Options(storage=url).database() as database:
        stored = [catalogue.counts(database, study)._asdict() for study in catalogue.studies_under(database, name)]
    return {state: stored[0][state] if stored else 0 for state in ("finished", "running", "failed")}


def trials(url, name):
    """As stock Optuna reads them, by slot."""
    address = Options(storage=url).address
    unprepared = {} if address.file else {"connect_args": {"prepare_threshold": None}}  # for PgBouncer
    storage = optuna.storages.RDBStorage(address.for_optuna, unprepared)
    stored = optuna.load_study(study_name=name, storage=storage).trials
    storage.engine.dispose()
    return sorted(stored, key=lambda trial: trial.user_attrs["slot"])


def outcomes(url, name):
    return [(trial.user_attrs["slot"], trial.state.name, trial.params, trial.value) for trial in trials(url, name)]


def gone(processes):
    def dead(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE
        return True

    return all(map(dead, processes))


def unleash(crew, url, size, kills, server=None):
    """Keep `size` workers on study.toml through kills, a SIGTERM, a freeze and a restart of `server`.

    Each mishap waits for a further finished trial. Returns how many trials had finished at the last one.
    """
    chance = random.Random(0)
    finished = 0
    mishaps = ["kill"] * kills + ["term"] + ["restart"] * bool(server)
    chance.shuffle(mishaps)
    mishaps.append("freeze")  # It comes last, because on a fast machine the others may finish the study meanwhile.
    workers = [crew.worker() for _ in range(size)]
    for mishap in mishaps:
        wait_for(lambda before=finished: counts(url)["finished"] > before or not crew.alive, seconds=600)
        victim = chance.choice(workers)
        finished = counts(url)["finished"]
        if mishap == "restart":
            server.stop()
            time.sleep(1)
            server.start()
        elif mishap == "freeze":
            crew.signal(victim, signal.SIGSTOP)
            time.sleep(float(os.environ["GRAMTUNE_GRACE"]) + 2)
            crew.signal(victim, signal.SIGCONT)
        else:
            (victim.kill if mishap == "kill" else victim.terminate)()
            victim.join()
            workers[workers.index(victim)] = crew.worker()
    crew.finish(*workers, seconds=1200)
    return finished
