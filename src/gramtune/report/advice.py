"""What the reader should do next, in sentences that the report and the terminal share."""

import math

from gramtune.console import counted, figure
from gramtune.evaluation.learning_curve import LearningCurve
from gramtune.evaluation.scores import BaselineScore
from gramtune.evaluation.summary import KEEP_SETTINGS
from gramtune.metrics.bootstrap import Interval
from gramtune.report.data import ReportData
from gramtune.report.search_advice import on_budget, on_edges, on_ranges
from gramtune.report.step import NEGLIGIBLE_GAIN, Advice, in_standard_errors
from gramtune.report.warnings import better_baselines, worse_than
from gramtune.studyfile.space import Range
from gramtune.variants.registry import vector_variant

_NEGLIGIBLE_SHARE = 0.01  # of the score
_GOOD_PART = 1 / 3
_MOST_SEARCHES_NAMED = 3


def ranked(result: ReportData) -> list[Advice]:
    """The advice on the score, most worthwhile first, and then any on distilling."""
    on_distilling = _on_distilling(result)
    return [*_on_score(result), on_distilling] if on_distilling else _on_score(result)


def _on_distilling(result: ReportData) -> Advice | None:
    """How to ship a blend without its encoder, or how to bring a distilled model closer to its teacher."""
    setup = result.setup
    rows = setup.sizes["train"]
    if result.is_blend and setup.needs_encoder and not setup.bias_adjusted:
        evidence = "This model needs PyTorch and the encoder. A distilled model needs neither, and is far faster. "
        if setup.unlabelled >= rows:
            evidence += f"It would learn from this model's labels for your {setup.unlabelled:,} unlabelled texts."
        else:
            evidence += f"It takes an `unlabelled` file with several times your {counted(rows, 'training row')}."
        place = "in place of `adapt` in" if setup.adapted or result.summary.adaptation else "at the top of"
        evidence += f" Put this {place} the study file, and run it again."
        return Advice("To ship a small model, distil this one.", evidence, lines=["distil = true"])
    for target in setup.report_targets:
        student = result.score("test", target)
        teacher = result.score("test-teacher", target)
        if not (student and teacher):
            continue
        if result.sign * (teacher.value - student.value) > result.analysis.standard_error(target):
            evidence = (
                f"Distilled on {counted(setup.distilled_on, 'text')}, the model has a {result.metric} of "
                f"{figure(student.value)} on {target}, and its teacher {figure(teacher.value)}. "
                "More texts may narrow that gap, but a linear model of words cannot learn all that an encoder knows."
            )
            return Advice("Add unlabelled texts, or remove `distil` to use the teacher.", evidence)
    return None


def _on_score(result: ReportData) -> list[Advice]:
    """The advice, most worthwhile first. No subject gets more than one piece, so none can conflict."""
    on_search = _on_search(result)
    by_target = [_on_rows(result, target, curve) for target, curve in result.curves.items()]
    on_rows = max(by_target, key=_worth, default=None)
    on_min_texts = max((_on_min_texts(result, cost) for cost in _min_texts_costs(result)), key=_worth, default=None)
    steps = [advice for advice in (on_rows, on_min_texts) if advice and advice.worth]
    steps += _on_word_vectors(result, on_rows)
    if steps or on_search.worth:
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
        is_evident = gain > _standard_error(cost.difference) and gain > _NEGLIGIBLE_SHARE * abs(cost.score.value)
        if is_evident and not _makes_up_for(result, cost):
            costs.append(cost)
    return costs


def _makes_up_for(result: ReportData, cost: BaselineScore) -> bool:
    """Whether the result, in spite of `min_texts`, clearly beats the baseline that has all n-grams."""
    untuned = [score for score in result.summary.baselines if (score.kind, score.target) == ("untuned", cost.target)]
    return any(score.difference.is_clearly_above_zero(result.sign) for score in untuned)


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
        f"The model keeps only n-grams that {result.setup.min_texts} training texts have, and with so few rows that "
        f"leaves out useful ones: {rows}, an untuned model's {metric} is {figure(cost.result.value)} with all n-grams "
        f"and {figure(cost.score.value)} under this rule. With `min_texts = 1`, the model file holds the words of "
        "single texts, names and numbers among them, and whole passages can be pieced together from it. To accept "
        "that, put this at the top of the study file, and run it with `--name NEW`."
    )
    worth = in_standard_errors(abs(cost.difference.value), result.analysis.standard_error(cost.target))
    return Advice("Lower `min_texts`, if the model may reveal its training texts.", evidence, worth, ["min_texts = 1"])


def _on_word_vectors(result: ReportData, on_rows: Advice | None) -> list[Advice]:
    """Where more rows would pay, so does pretrained knowledge of words, and about as much."""
    name = result.setup.suggested_word_vectors
    if not (name and result.is_blend and on_rows and on_rows.worth):
        return []
    variant = vector_variant(result.setup.numeric).name
    evidence = (
        "The model knows only the words of your training texts, and these are few and short. A pretrained model's "
        f"word vectors know many more, and the result stays small. Add `{variant}` to `variants`, put this under "
        "[data], and run the study again."
    )
    return [Advice("Add word vectors.", evidence, on_rows.worth, [f'word_vectors = "{name}"'])]


def _on_rows(result: ReportData, target: str, curve: LearningCurve) -> Advice:
    """Whether more labelled rows would pay, by one target's learning curve."""
    first_score = curve.scores[0].value
    last_score = curve.scores[-1].value
    metric = f"{result.metric} on {target}" if len(result.curves) > 1 else result.metric
    evidence = (
        f"From {curve.rows[0]:,} to {curve.rows[-1]:,} training rows, an untuned model's {metric} "
        f"went from {figure(first_score)} to {figure(last_score)}"
    )
    error = result.analysis.standard_error(target)
    # A small test set has a large standard error, which must not hide what the tuning rows show.
    negligible = min(NEGLIGIBLE_GAIN * error, _NEGLIGIBLE_SHARE * abs(result.summary.cv.of(target).best))

    if not curve.gain.is_clearly_above_zero(result.sign):
        rise = curve.ranking_gain
        # With few rows, a rise of one standard error counts as evidence.
        if rise and rise.value > _standard_error(rise):
            evidence += ". That may be chance, but it ranked the texts better, "
            evidence += f"by {figure(rise.value)} in {curve.ranking}."
            return _label_more(evidence, in_standard_errors(max(curve.outlook, negligible), error))
        return Advice("", f"{evidence}, which may be chance.")

    outlook = figure(curve.outlook, size=abs(last_score))
    if curve.outlook <= negligible:
        return Advice("", f"{evidence}, but twice your rows should gain this model only about {outlook}.")
    evidence += f". Twice your rows may improve this model by about {outlook}."
    return _label_more(evidence, in_standard_errors(curve.outlook, error))


def _label_more(evidence: str, worth: float) -> Advice:
    how = "`gramtune suggest STUDY POOL` chooses the texts to label from a file of unlabelled ones."
    return Advice("Label more rows.", f"{evidence} {how}", worth)


def _on_search(result: ReportData) -> Advice:
    """What to do about the search. A wider range takes a new search, so it replaces any advice on more trials."""
    refit = result.summary.refit
    if refit and refit.advice == KEEP_SETTINGS:
        return Advice("Keep the settings.", refit.advice)
    if refit:
        return Advice("Search again.", refit.advice, math.inf)

    on_budgets = [on_budget(search) for search in result.searches]
    advice = on_ranges(result.searches, result.summary.name) or max(on_budgets, key=_worth)
    better = [baseline for baseline in better_baselines(result) if not _is_due_to_min_texts(result, baseline)]
    if better and advice.worth:
        return advice._replace(evidence=f"{advice.evidence} {worse_than(result, better[0])}", worth=math.inf)
    if better:
        return _on_better_baseline(result, better[0])
    if advice.worth:
        return advice
    verdicts = [verdict.evidence for verdict in on_budgets[:_MOST_SEARCHES_NAMED]]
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
                    evidence += f" That has `{name} = 1`, outside {dimension}."
                    return Advice(f"Widen the range of `{name}`.", evidence, math.inf)
    action = "Lower `ensemble`." if baseline.kind == "best-member" else "Try another space or variant."
    if baseline.split == "test":
        evidence += " A choice made by this test score needs a new test set to confirm it."
    error = result.analysis.standard_error(baseline.target)
    return Advice(action, evidence, in_standard_errors(abs(baseline.difference.value), error))


def _worth(advice: Advice) -> float:
    return advice.worth


def _standard_error(interval: Interval) -> float:
    """A 95% interval is four standard errors wide."""
    return (interval.high - interval.low) / 4
