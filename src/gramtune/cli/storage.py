"""The commands that need the database alone."""

import json
import sys
from typing import Annotated

import typer
from typer import Argument, Option

from gramtune.cli.flags import JsonFlag, StudyArgument
from gramtune.cli.printing import print_table, print_trials, say
from gramtune.console import ProgressBar, notice
from gramtune.plan.options import Options
from gramtune.runtime.errors import InputError, suggestion, warn


def best(
    study: StudyArgument,
    options: Options,
    top: Annotated[int, Option(min=1, metavar="N", help="How many trials to show.")] = 10,
    as_json: JsonFlag = False,
) -> None:
    """Show the best trials.

    This also counts the finished, running and failed trials.
    """
    from gramtune.study import best as api

    statuses = api.best(study, options, top)
    if as_json:
        studies = []
        for status in statuses:
            trials = []
            for trial in status.best:  # Only a trial of n-grams has `ngrams`.
                trials.append({key: value for key, value in trial._asdict().items() if value is not None})
            studies.append(status._asdict() | {"best": trials})
        print(json.dumps({"studies": studies}, indent=2))
        return
    for status in statuses:
        counts = f"{status.running:,} running, {status.failed:,} failed"
        if status.pruned:
            counts += f", {status.pruned:,} pruned"
        if status.added:
            counts += f", and {status.added:,} added on top of the budget"
        say(f"{status.study}: {status.finished - status.added:,} of {status.budget:,} finished, {counts}")
        print_trials(status.best, status.metric, "dev" if status.validation == "dev" else "CV")
    notice(
        "The best of many trials' scores is too high as an estimate for new texts. For the model and its test score, "
        f"run: {options.command('ensemble', study)}"
    )


def list_studies(location: Options) -> None:
    """List the studies in the database."""
    from gramtune.search.storage import catalogue

    with location.database() as database:
        studies = [(study, catalogue.counts(database, study)) for study in catalogue.all_studies(database)]
    if not studies:
        notice(f"There are no studies in {location.address}.")
        return
    columns = ["finished", "running", "failed"]
    if any(counts.pruned for _, counts in studies):
        columns.append("pruned")
    rows = []
    for study, counts in studies:
        budget = study.budget if study.made_by_gramtune else "-"
        rows.append([study.name, budget, *(getattr(counts, name) for name in columns)])
    print_table(["study", "budget", *columns], rows)


def delete(
    name: Annotated[str, Argument(help="A study's name, or NAME/VARIANT to delete only that variant's trials.")],
    location: Options,
    yes: Annotated[bool, Option("--yes", "-y", help="Delete without asking.")] = False,
) -> None:
    """Delete a study's trials from the database. Its output files stay."""
    from gramtune.search.storage import catalogue

    with location.database() as database:
        matching = catalogue.studies_under(database, name, inner=True)
        if not matching:
            names = {study.name.split("/")[0] for study in catalogue.all_studies(database)}
            hint = suggestion(name, names) if names else "The database is empty."
            raise InputError(f"There is no study {name!r} in {location.address}. {hint}")
        for study in matching:
            notice(f"{study.name}: {catalogue.counts(database, study).finished:,} finished trials")
        if not yes:
            print("Delete them? [y/N] ", end="", file=sys.stderr, flush=True)
            answer = sys.stdin.readline()
            if not answer:
                raise InputError("Nothing was deleted, as there was no answer. Add --yes to delete without asking.")
            if answer.strip().lower() not in ("y", "yes"):
                notice("Nothing was deleted.")
                raise typer.Exit(1)
        with ProgressBar("Deleting", len(matching)) as bar:
            for study in matching:
                catalogue.delete(database, study)
                say(f"Deleted {study.name}")
                bar.advance()


def dashboard(
    location: Options,
    port: Annotated[
        int, Option(min=0, max=65535, metavar="N", help="The port. With 0, any free port is taken.")
    ] = 8080,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    allow_edits: Annotated[bool, Option("--allow-edits", help="Let the page change and delete studies.")] = False,
) -> None:
    """Watch the studies in optuna-dashboard."""
    from gramtune.search.storage.dashboard import dashboard_server, is_loopback

    rights = "read and delete" if allow_edits else "read"
    if not is_loopback(host):
        warn(
            f"The dashboard has no login, so anyone who can reach {host} can {rights} the studies. To keep it to this "
            "machine, leave out --host."
        )
    with location.database() as database, dashboard_server(database, host, port, allow_edits) as server:
        print(f"http://{host}:{server.server_port}/", flush=True)
        notice(f"Showing {location.address}{'' if allow_edits else ', read-only'}. Ctrl-C stops the dashboard.")
        server.serve_forever()
