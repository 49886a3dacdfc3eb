"""A paragraph for the methods section of a paper."""

from gramtune.console import duration
from gramtune.ensemble.evaluation import RESAMPLES
from gramtune.report.findings import Findings


def methods(found: Findings) -> str:
    summary, definition = found.summary, found.definition
    studies = len(found.searches)
    members = len(summary["members"]) // studies
    space = "; ".join(f"{name} {dimension}" for name, dimension in found.space.items())
    versions = ", ".join(f"{name} {number}" for name, number in summary["versions"].items())
    combination = "mean" if found.analysis["kind"] == "regression" else "majority vote"
    sentences = [
        f"We tuned gramtune's {found.variant} model on {definition['documents']:,} "
        f"{'synthetic ' * summary['synthetic']}documents by random search, with {summary['finished']:,} finished "
        f"trial{'s' * (summary['finished'] != 1)}{f' for each of {studies} targets' * (studies > 1)} "
        f"(seed {definition['seed']}) over this space: {space}.",
        f"A trial's score was its mean {found.metric_title} in {definition['folds']}-fold cross-validation, "
        f"on folds {found.analysis['folding']}.",
        f"The final model is the {combination} of the {members} best trials, refitted on all of those documents."
        if members > 1
        else "The final model is the best trial, refitted on all of those documents.",
    ]
    if "test-unadapted" in summary["scores"]:
        sentences.append("Each member was then refitted with the unlabelled test texts that it classified confidently.")
    if "nested" in summary["cv"]:
        sentences.append("The nested estimate repeats the whole search and ensemble inside each fold.")
    if "test" in summary["scores"]:
        unit = "groups" if found.analysis["groups"] < found.analysis["documents"] else "documents"
        apart = ", the selected and the complement ones apart" if definition.get("selected_share") else ""
        sentences.append(
            f"Intervals are 95% percentile intervals of {RESAMPLES:,} bootstrap resamples of the test {unit}{apart}."
        )
    sentences.append(f"The search took {duration(summary['search_seconds'])} of worker time. Software: {versions}.")
    return " ".join(sentences)
