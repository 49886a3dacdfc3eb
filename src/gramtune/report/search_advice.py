"""The advice on ranges and on the number of trials. It names the trials that it rests on, and needs enough of them."""

from collections.abc import Sequence

from gramtune.console import counted, figure, listed
from gramtune.report.edges import can_judge_edges, needs_log_scale
from gramtune.report.step import NEGLIGIBLE_GAIN, Advice, Change, in_standard_errors
from gramtune.report.tuning import gain_from_doubling
from gramtune.search.record import SearchRecord, WiderRange
from gramtune.studyfile.space import Range, setting_count

_LEAVE_THE_SEARCH = "Leave the search as it is."
_SMALLEST_RISE = 0.15  # close to an edge, in standard errors of the result's score
_FEWEST_FOR_A_SPREAD = 3
_WIDE_SPREAD = 2  # between the best and the worst trial, in standard errors of the result's score
_FEWEST_TO_ADVISE = 20


def on_ranges(searches: Sequence[SearchRecord]) -> Advice | None:
    """Which ranges to widen, if the scores still rise at any edge by enough to matter."""
    rises = [(search, wider) for search, wider in _rises(searches) if _matters(search, wider)]
    if not rises:
        return None
    lines_by_variant: dict[str, dict[str, str]] = {}
    for search, wider in rises:
        lines_by_variant.setdefault(search.variant, {}).setdefault(wider.parameter, wider.line)
    edits = {f"space.{variant}": list(lines.values()) for variant, lines in lines_by_variant.items()}

    names = list(dict.fromkeys(f"`{wider.parameter}`" for _, wider in rises))
    noun = "ranges" if len(names) > 1 else "range"
    search, wider = rises[0]
    evidence = (
        f"{_rise_in_words(search, wider)}. Close to that end it gains {figure(wider.gain)}, so the best value may lie "
        "further on. A new range needs a study with a new name, which can take over the trials so far."
    )
    change = Change("run", edits=edits, needs_new_name=True, copies_trials=True)
    return Advice(f"Widen the {noun} of {listed(names)}.", evidence, _worth(search, wider), change)


def on_edges(searches: Sequence[SearchRecord]) -> str:
    """A sentence on why no range needs widening. It is empty if there are no ranges, or too few trials to tell."""
    rises = _rises(searches)
    if rises:
        search, wider = rises[0]
        return f"{_rise_in_words(search, wider)}. But the gain is too small to be worth a new search."
    with_ranges = [search for search in searches if any(isinstance(part, Range) for part in search.space.values())]
    judged = [search for search in with_ranges if can_judge_edges(search)]
    if not judged:
        return ""
    trials = counted(sum(len(search.distinct_trials) for search in judged), "trial")
    if len(judged) < len(with_ranges):
        trials += f" of {listed([search.name for search in judged])}"
    return f"In {trials}, nothing suggests that wider ranges of the hyperparameters would score better."


def _rises(searches: Sequence[SearchRecord]) -> list[tuple[SearchRecord, WiderRange]]:
    """Each edge with a clear rise, the most promising first."""
    rises = [(search, wider) for search in searches for wider in search.wider_ranges]
    return sorted(rises, key=lambda rise: -_worth(*rise))


def _matters(search: SearchRecord, wider: WiderRange) -> bool:
    return wider.gain > _SMALLEST_RISE * search.standard_error


def _worth(search: SearchRecord, wider: WiderRange) -> float:
    return in_standard_errors(wider.outlook, search.standard_error)


def _rise_in_words(search: SearchRecord, wider: WiderRange) -> str:
    trials = counted(sum(wider.parameter in trial.params for trial in search.distinct_trials), "trial")
    dimension = search.space[wider.parameter]
    assert isinstance(dimension, Range)
    toward = f"the {wider.side} end of the range of `{wider.parameter}` ({dimension.low:g} to {dimension.high:g})"
    if wider.side == "lower" and needs_log_scale(dimension):  # The scores may peak between the trials and the edge.
        toward = f"the low values of `{wider.parameter}`, which uniform draws up to {dimension.high:g} seldom try"
    return f"In {trials} of {search.name}, the {search.metric} still improves toward {toward}"


def on_budget(search: SearchRecord) -> Advice:
    """Whether more trials of one search would pay."""
    scores = [trial.score for trial in search.trials]
    trials = counted(len(scores), "trial")
    if search.is_exhausted:
        return Advice(_LEAVE_THE_SEARCH, f"Every setting of {search.variant} has been tried, in {trials}.")
    if search.settled:
        return Advice(_LEAVE_THE_SEARCH, _why_stopped(f"The search {search.name}", [search]))

    progress = f"The search {search.name} has finished {trials}"
    if search.ended < search.budget and not search.has_open_budget:
        progress += f" of {search.budget:,}"
    gain = gain_from_doubling(search)
    if gain is None:
        # So few trials cannot show what more would gain, but they can show that the settings matter.
        spread = max(scores) - min(scores)
        worth = in_standard_errors(spread, search.standard_error)
        if len(scores) < _FEWEST_FOR_A_SPREAD or worth <= _WIDE_SPREAD:
            return _search_more(search, f"{progress}, which is too few to tell whether more would help.", 0)
        evidence = f"{progress}, and their scores differ by up to {figure(spread)}, so the hyperparameters matter."
        return _search_more(search, evidence, worth)

    evidence = f"{progress}, and twice as many should {_outlook_in_words(search, gain)}."
    worth = in_standard_errors(gain, search.standard_error)
    if worth > NEGLIGIBLE_GAIN:
        return _search_more(search, evidence, worth)
    return Advice(_LEAVE_THE_SEARCH, evidence)


def why_all_stopped(searches: Sequence[SearchRecord]) -> str:
    """A sentence on several searches that all stopped by themselves."""
    return _why_stopped("The search for each kind of model", searches)


def _why_stopped(subject: str, searches: Sequence[SearchRecord]) -> str:
    if all(search.origins.keys() == {"portfolio"} for search in searches):
        return (
            f"{subject} tried a few preset settings that usually work well, and stopped there. On most tables, "
            "further trials do not improve the model."
        )
    return f"{subject} stopped by itself, because the second half of its trials was not clearly better than the first."


def _search_more(search: SearchRecord, evidence: str, worth: float) -> Advice:
    """The step that lifts whatever ended the search: the time limit, an interruption, or the number of trials."""
    is_unfinished = search.ended < search.budget
    if search.time_limit and (is_unfinished or search.has_open_budget):
        change = Change("run", options={"time_limit": 2 * search.time_limit})
        return Advice("Search for longer.", evidence, worth, change)
    if is_unfinished:
        change = Change("run", options={} if search.has_open_budget else {"trials": search.budget})
        return Advice("Finish the search.", evidence, worth, change)
    budget = max(2 * search.budget, _FEWEST_TO_ADVISE)
    if len(search.distinct_trials) >= search.budget:  # No setting was repeated, so each needs only one trial.
        budget = int(min(budget, setting_count(search.space)))
    return Advice("Run more trials.", evidence, worth, Change("run", options={"trials": budget}))


def _outlook_in_words(search: SearchRecord, gain: float) -> str:
    shown_gain = figure(gain, size=search.standard_error or None)
    if float(shown_gain) == 0:
        return "gain nothing"
    outlook = f"improve the best {search.metric} by {shown_gain} at most"
    # A model that predicts one value for all texts can have the same score in every resample.
    if search.standard_error:
        outlook += f" (by chance alone, the model's score varies by about {figure(search.standard_error)})"
    return outlook
