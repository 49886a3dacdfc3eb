"""How a study stands, from the database alone."""

from typing import NamedTuple

from gramtune.api.options import Options
from gramtune.api.study import Study
from gramtune.ensemble.fitting import best_results
from gramtune.errors import InputError, quoted
from gramtune.search import catalogue
from gramtune.variants.contract import Result


class Standing(NamedTuple):
    study: str
    metric: str
    budget: int
    best: list[Result]
    finished: int
    running: int
    failed: int


def standings(study: str, options: Options, top: int) -> list[Standing]:
    opened = Study.open(study, options)
    # Here no data may be at hand, though the study ran on the real data elsewhere.
    names = [opened.name.removesuffix("-sample")] * bool(opened.sample) + [opened.name]
    with options.database() as database:
        for name in names:
            stored = [found for found in catalogue.studies_under(database, name) if found.ours]
            if stored := [
                own for own in stored if not options.variants or own.attributes["variant"] in options.variants
            ]:
                return [
                    Standing(
                        own.name,
                        own.definition["metric"],
                        own.budget,
                        best_results(catalogue.results(database, own), own.definition["metric"], top),
                        **catalogue.counts(database, own),
                    )
                    for own in stored
                ]
    wanted = [f"{opened.name}/{variant}" for variant in options.variants] or [opened.name]
    raise InputError(
        f"There is no such study {quoted(wanted)} in {options.address}. Start it with: {opened.command('run')}"
    )
