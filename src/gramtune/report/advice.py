"""What the reader should do next, in sentences that the report and the terminal share."""

import json
import math

from gramtune.console import counted, figure
from gramtune.evaluation.learning_curve import LearningCurve
from gramtune.evaluation.scores import BaselineScore
from gramtune.evaluation.summary import KEEP_SETTINGS
from gramtune.metrics.bootstrap import Interval
from gramtune.metrics.registry import METRICS
from gramtune.report.data import ReportData
from gramtune.report.search_advice import on_budget, on_edges, on_ranges, why_all_stopped
from gramtune.report.step import NEGLIGIBLE_GAIN, UNLABELLED_FILE, Advice, Change, in_standard_errors
from gramtune.report.warnings import better_baselines, worse_than
from gramtune.studyfile.space import Range
from gramtune.variants.registry import vector_variant
from gramtune.wordvectors.suggestion import DOWNLOAD_SIZES, FOR_ENGLISH

NESTED = Change("run", ["--nested"])
_NEGLIGIBLE_SHARE = 0.01  # of the score
# The least gain that is worth labelling as many rows again: in a score from 0 to 1, and as a share of any other score.
_GAIN_WORTH_LABELLING = 0.01
_SHARE_WORTH_LABELLING = 0.02
_GOOD_PART = 1 / 3
_MOST_SEARCHES_NAMED = 3


def ranked(result: ReportData) -> list[Advice]:
    """The advice on the score, most worthwhile first, and then any on distilling."""
    on_distilling = _on_distilling(result)
    return [*_on_score(result), on_distilling] if on_distilling else _on_score(result)


def to_require(metric: str, level: float) -> Change:
    """A requirement only moves thresholds, so the outputs are written again from the same trials."""
    return Change("report", edits={"": [f"require = {{ {metric} = {level:g} }}"]})


def _on_distilling(result: ReportData) -> Advice | None:
    """How to ship a blend without its encoder, or how to bring a distilled model closer to its teacher."""
    setup = result.setup
    if result.is_blend and setup.needs_encoder and not setup.bias_adjusted:
        return _distil(result)
    for target in setup.report_targets:
        student = result.score("test", target)
        teacher = result.score("test-teacher", target)
        if not (student and teacher):
            continue
        if result.sign * (teacher.value - student.value) > result.analysis.standard_error(target):
            evidence = (
                f"On {target}, this model has a test {result.metric} of {figure(student.value)}, and its teacher "
                f"{figure(teacher.value)}. It learnt from {counted(setup.distilled_on, 'unlabelled text')}. More of "
                "them may narrow the gap, though a linear model cannot learn all that an encoder knows. Or you can "
                "use the teacher itself, which is slower and needs PyTorch, as follows."
            )
            change = Change("run", edits={"": ["distil = false"]})
            return Advice("Add unlabelled texts, or use the teacher instead.", evidence, change=change)
    return None


def _distil(result: ReportData) -> Advice:
    setup = result.setup
    edits = {"": ["distil = true"]}
    if setup.adapted or result.summary.adaptation:
        edits[""].append("adapt = false")
    evidence = (
        "This model needs PyTorch and the encoder wherever it predicts. Distilling trains a small, much faster model "
        "to imitate it, and that model needs neither. "
    )
    rows = setup.sizes["train"]
    if setup.unlabelled >= rows:
        evidence += f"It would learn from the labels that this model gives your {setup.unlabelled:,} unlabelled texts."
    else:
        evidence += (
            f"It needs several times as many unlabelled texts as your {counted(rows, 'training row')}. "
            f"Save them as {UNLABELLED_FILE} beside the study file."
        )
        edits["data"] = [f'unlabelled = "{UNLABELLED_FILE}"']
    return Advice("To ship a small model, distil this one.", evidence, change=Change("run", edits=edits))


def _on_score(result: ReportData) -> list[Advice]:
    """The advice, most worthwhile first. No subject gets more than one piece, so none can conflict."""
    on_search = _on_search(result)
    by_target = [_on_rows(result, target, curve) for target, curve in result.curves.items()]
    on_rows = max(by_target, key=_priority, default=None)
    on_min_texts = max((_on_min_texts(result, cost) for cost in _min_texts_costs(result)), key=_worth, default=None)
    steps = [advice for advice in (on_rows, on_min_texts) if advice and advice.change]
    steps += _on_word_vectors(result, on_rows)
    if steps or on_search.worth or on_search.change:
        return sorted([on_search, *steps], key=_worth, reverse=True)
    evidence = f"{on_search.evidence} {on_rows.evidence}" if on_rows else on_search.evidence
    return [Advice("Use the model as it is.", evidence)]


def _min_texts_costs(result: ReportData) -> list[BaselineScore]:
    """The costs of `min_texts` that are worth naming. An exact ensemble keeps every n-gram, and so has none.

    The costs are measured on the labelled rows alone, so they do not hold for a distilled model, which also keeps
    the n-grams of the unlabelled texts.
    """
    if result.setup.ngrams is None or result.setup.distilled_on:
        return []
    costs = []
    for cost in result.min_texts_costs:
        gain = result.sign * cost.difference.value
        matters = gain > _NEGLIGIBLE_SHARE * abs(cost.score.value)
        if matters and cost.difference.is_clearly_above_zero(result.sign) and _trails_untuned(result, cost.target):
            costs.append(cost)
    return costs


def _trails_untuned(result: ReportData, target: str) -> bool:
    """Whether the result is clearly worse than the untuned baseline, which has all n-grams."""
    untuned = [score for score in result.summary.baselines if (score.kind, score.target) == ("untuned", target)]
    return any(score.difference.is_clearly_above_zero(-result.sign) for score in untuned)


def _is_due_to_min_texts(result: ReportData, baseline: BaselineScore) -> bool:
    """Whether the cost of `min_texts` explains a good part of a baseline's lead, taken at its least."""
    least_lead = min(abs(baseline.difference.low), abs(baseline.difference.high))
    costs = [abs(cost.difference.value) for cost in _min_texts_costs(result) if cost.target == baseline.target]
    return baseline.kind == "untuned" and any(cost >= _GOOD_PART * least_lead for cost in costs)


def _on_min_texts(result: ReportData, cost: BaselineScore) -> Advice:
    """What keeping only the n-grams of several texts costs on one target, and what keeping all would reveal."""
    rows = "out of fold" if cost.split == "out-of-fold" else f"on the {cost.split} set"
    metric = f"{result.metric} on {cost.target}" if len(result.min_texts_costs) > 1 else result.metric
    evidence = (
        f"The model keeps only the n-grams that occur in at least {result.setup.min_texts} training texts "
        f"(`min_texts`). With so few rows, that drops useful ones: {rows}, the untuned baseline's {metric} is "
        f"{figure(cost.result.value)} with all n-grams, and {figure(cost.score.value)} with only those. But if you "
        "keep them all, anyone who has the model file can read names, numbers and whole passages of single texts."
    )
    worth = in_standard_errors(abs(cost.difference.value), result.analysis.standard_error(cost.target))
    change = Change("run", edits={"": ["min_texts = 1"]}, needs_new_name=True)
    return Advice("Keep the rare n-grams too, if your training texts are not private.", evidence, worth, change)


def _on_word_vectors(result: ReportData, on_rows: Advice | None) -> list[Advice]:
    """Where more rows would pay, so does pretrained knowledge of words, and about as much."""
    name = result.setup.suggested_word_vectors
    if not (name and result.is_blend and on_rows and on_rows.worth):
        return []
    variants = dict.fromkeys(
        [*(search.variant for search in result.searches), vector_variant(result.setup.numeric).name]
    )
    edits = {"": [f"variants = {json.dumps(list(variants))}"], "data": [f'word_vectors = "{name}"']}
    languages = "are for English only" if name == FOR_ENGLISH else "cover many languages"
    size = f" ({DOWNLOAD_SIZES[name]})" if name in DOWNLOAD_SIZES else ""
    evidence = (
        "The model knows only the words of your training texts. Pretrained word vectors tell it which other words "
        f"mean the same. Those named below {languages}. They are read from a transformer that is downloaded once{size} "
        "and never run, so your model stays small and fast. `variants` lists the kinds of model to try."
    )
    return [Advice("Add word vectors.", evidence, on_rows.worth, Change("run", edits=edits, options={"variants": ()}))]


def _on_rows(result: ReportData, target: str, curve: LearningCurve) -> Advice:
    """Whether more labelled rows would pay, by one target's learning curve.

    A gain that is real but too small for the work of labelling has a `worth`, and no action.
    """
    metric = f"{result.metric} on {target}" if len(result.curves) > 1 else result.metric
    size = abs(curve.scores[-1].value)
    direction = "improved" if result.sign * curve.gain.value >= 0 else "got worse"
    evidence = (
        f"When the untuned baseline learnt from {curve.rows[-1]:,} of your rows instead of {curve.rows[0]:,}, its "
        f"{metric} {direction} by {figure(abs(curve.gain.value), size=size)}"
    )
    error = result.analysis.standard_error(target)
    # A small test set has a large standard error, which must not hide what the tuning rows show.
    score = result.summary.cv.of(target).best
    negligible = min(NEGLIGIBLE_GAIN * error, _NEGLIGIBLE_SHARE * abs(score))

    if not curve.gain.is_clearly_above_zero(result.sign):
        rise = curve.ranking_gain
        # With few rows, a rise of one standard error counts as evidence.
        if rise and rise.value > _standard_error(rise):
            evidence += ". That alone may be chance, but more rows did help it to rank the texts: "
            evidence += f"its {curve.ranking} rose by {figure(rise.value)}."
            return _label_more(evidence, in_standard_errors(max(curve.outlook, negligible), error))
        return Advice("", f"{evidence}, which may be chance.")

    worth = in_standard_errors(curve.outlook, error) if curve.outlook > negligible else 0
    is_from_0_to_1 = result.metric in METRICS and result.sign > 0
    if curve.outlook < (_GAIN_WORTH_LABELLING if is_from_0_to_1 else _SHARE_WORTH_LABELLING * abs(score)):
        outlook = figure(curve.outlook, size=size)
        evidence += f". But twice as many rows would probably improve this model by only {outlook}."
        return Advice("", evidence, worth)
    evidence += (
        f". With twice as many rows as you have, this model's {result.setup.held_out} score may go from "
        f"{figure(score)} to about {figure(score + result.sign * curve.outlook)}."
    )
    return _label_more(evidence, in_standard_errors(curve.outlook, error))


def _label_more(evidence: str, worth: float) -> Advice:
    how = (
        "gramtune can pick the texts that are most worth labelling. It reads them from "
        f"{UNLABELLED_FILE}: any unlabelled texts, in a column with the same name as in your table."
    )
    return Advice("Label more rows.", f"{evidence} {how}", worth, Change("suggest", [UNLABELLED_FILE]))


def _on_search(result: ReportData) -> Advice:
    """What to do about the search. A wider range takes a new search, so it replaces any advice on more trials."""
    refit = result.summary.refit
    if refit and refit.advice == KEEP_SETTINGS:
        return Advice("Keep the settings.", "The rows have not changed enough to call for a new search.")
    if refit:
        return Advice("Search again.", refit.advice, math.inf, Change("run", needs_new_name=True))

    on_budgets = [on_budget(search) for search in result.searches]
    advice = on_ranges(result.searches) or max(on_budgets, key=_priority)
    better = [baseline for baseline in better_baselines(result) if not _is_due_to_min_texts(result, baseline)]
    if better and advice.worth:
        return advice._replace(evidence=f"{advice.evidence} {worse_than(result, better[0])}", worth=math.inf)
    if better:
        return _on_better_baseline(result, better[0])
    if advice.change:
        return advice
    verdicts = [verdict.evidence for verdict in on_budgets[:_MOST_SEARCHES_NAMED]]
    if len(on_budgets) > 1 and all(search.settled for search in result.searches):
        verdicts = [why_all_stopped(result.searches)]
    return advice._replace(evidence=" ".join(dict.fromkeys([*verdicts, on_edges(result.searches)])).strip())


def _on_better_baseline(result: ReportData, baseline: BaselineScore) -> Advice:
    """What to do if a baseline wins, although the trials call for neither wider ranges nor more trials."""
    evidence = worse_than(result, baseline)
    if baseline.kind == "untuned":
        # Far from 1, every trial may predict one value for all texts, so that no edge shows a rise.
        for search in result.searches:
            for name in ("C", "alpha"):
                dimension = search.space.get(name)
                if isinstance(dimension, Range) and 1 not in dimension:
                    return _widen_to_one(search.variant, name, dimension, evidence)
    if baseline.kind == "best-member":
        action = "Use the best trial alone."
        change = Change("report", edits={"": ["ensemble = 1"]})
    else:
        action = "Try other ranges, or another kind of model."
        evidence += " The study file has the ranges under `[space]`, and the kinds of model in `variants`."
        change = None
    if baseline.split == "test":
        evidence += " If you change the model because of this test score, confirm the result on a new test set."
    error = result.analysis.standard_error(baseline.target)
    return Advice(action, evidence, in_standard_errors(abs(baseline.difference.value), error), change)


def _widen_to_one(variant: str, name: str, dimension: Range, evidence: str) -> Advice:
    """The untuned baseline has a `C` or an `alpha` of 1, so the new range reaches well past that value."""
    low = min(dimension.low, 0.1)
    high = max(dimension.high, 10.0)
    evidence += f" The baseline has `{name} = 1`, but the search only tried {dimension.low:g} to {dimension.high:g}."
    edits = {f"space.{variant}": [f"{name} = {{ low = {low!r}, high = {high!r}, log = true }}"]}
    change = Change("run", edits=edits, needs_new_name=True, copies_trials=True)
    return Advice(f"Widen the range of `{name}`.", evidence, math.inf, change)


def _worth(advice: Advice) -> float:
    return advice.worth


def _priority(advice: Advice) -> tuple[bool, float]:
    """Of several verdicts on one subject, one that the reader can act on comes first."""
    return advice.change is not None, advice.worth


def _standard_error(interval: Interval) -> float:
    """A 95% interval is four standard errors wide."""
    return (interval.high - interval.low) / 4
