"""The commands that need the database alone."""

import json
import sys
from typing import Annotated

import typer
from typer import Argument, Option

from gramtune.api.options import Options
from gramtune.cli.flags import JsonFlag, StudyArgument
from gramtune.cli.printing import print_table, print_trials, say
from gramtune.console import Meter, notice, warn
from gramtune.errors import InputError, suggestion


def best(
    study: StudyArgument,
    options: Options,
    top: Annotated[int, Option(min=1, metavar="N", help="How many trials to show.")] = 10,
    as_json: JsonFlag = False,
) -> None:
    """Show the best trials, and how many are finished, running and failed."""
    from gramtune.api.standings import standings

    found = standings(study, options, top)
    if as_json:
        print(
            json.dumps(
                {"studies": [own._asdict() | {"best": [row._asdict() for row in own.best]} for own in found]}, indent=2
            )
        )
        return
    for own in found:
        say(f"{own.study}: {own.finished:,} of {own.budget:,} finished, {own.running:,} running, {own.failed:,} failed")
        print_trials(own.best, own.metric)
    notice("The best CV score is optimistic; `gramtune ensemble` gives the test score.")


def list_studies(place: Options) -> None:
    """List the studies in the database."""
    from gramtune.search import catalogue

    with place.database() as database:
        rows = [
            (study.name, study.budget if study.ours else "-", *catalogue.counts(database, study).values())
            for study in catalogue.all_studies(database)
        ]
    if rows:
        print_table(["study", "budget", "finished", "running", "failed"], rows)
    else:
        notice(f"There are no studies in {place.address}.")


def delete(
    name: Annotated[str, Argument(help="A study's name, or NAME/VARIANT for a part of it.")],
    place: Options,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Delete a study's trials from the database. Its output files stay."""
    from gramtune.search import catalogue

    with place.database() as database:
        if not (doomed := catalogue.studies_under(database, name, inner=True)):
            names = {study.name.split("/")[0] for study in catalogue.all_studies(database)}
            raise InputError(
                f"There is no study {name!r} in {place.address}. {suggestion(name, names) if names else 'It is empty.'}"
            )
        for study in doomed:
            notice(f"{study.name}: {catalogue.counts(database, study)['finished']:,} finished trials")
        if not yes:
            print("Delete them? [y/N] ", end="", file=sys.stderr, flush=True)
            if not (answer := sys.stdin.readline()):
                raise InputError("Nothing was deleted, as there was no answer. Add --yes to delete without asking.")
            if answer.strip().lower() not in ("y", "yes"):
                notice("Nothing was deleted.")
                raise typer.Exit(1)
        with Meter("Deleting", len(doomed)) as meter:
            for study in doomed:
                catalogue.delete(database, study)
                say(f"Deleted {study.name}")
                meter.advance()


def dashboard(
    place: Options,
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes any free one.")] = 8080,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    allow_edits: Annotated[bool, Option("--allow-edits", help="Let the page change and delete studies.")] = False,
) -> None:
    """Watch the studies in optuna-dashboard."""
    from gramtune.search.dashboard import dashboard_server, is_loopback

    if not is_loopback(host):
        warn(f"The dashboard has no login: whoever reaches {host} can read{' and delete' * allow_edits} the studies.")
    with place.database() as database, dashboard_server(database, host, port, allow_edits) as server:
        print(f"http://{host}:{server.server_port}/", flush=True)
        notice(f"Showing {place.address}{'' if allow_edits else ', read-only'}. Ctrl-C stops the dashboard.")
        server.serve_forever()
