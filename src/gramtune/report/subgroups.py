"""What the scores by period, or by an `audit` column, add up to."""

from collections.abc import Sequence

from gramtune.console import counted, figure
from gramtune.evaluation.audits import Audit, AuditRow
from gramtune.report.data import ReportData


def conclusions(result: ReportData, audits: Sequence[Audit]) -> list[str]:
    """For each target, a few sentences on the audits' rows. Periods are in the order of time."""
    by_target: dict[str, list[AuditRow]] = {}
    for audit in audits:
        for row in audit.rows:
            by_target.setdefault(row.target, []).append(row)
    noun = "subgroup" if audits[0].column else "period"
    paragraphs = []
    for target, rows in by_target.items():
        if len(rows) > 1:
            metric = f"{result.metric} of {target}" if len(by_target) > 1 else result.metric
            sentences = [*_on_scores(rows, metric, result.sign, noun), *_on_requirement(result, rows, noun)]
            paragraphs.append(" ".join(sentences))
    return paragraphs


def _on_scores(rows: Sequence[AuditRow], metric: str, sign: int, noun: str) -> list[str]:
    best = max(rows, key=lambda row: sign * row.score.value)
    worst = min(rows, key=lambda row: sign * row.score.value)
    span = (
        f"The {metric} ranges from {figure(worst.score.value)} in the worst {noun} ({worst.subgroup}) "
        f"to {figure(best.score.value)} in the best ({best.subgroup})."
    )
    if _overlap(best, worst):
        return [span, f"Their intervals overlap, so these rows show no clear difference between the {noun}s."]
    if noun == "subgroup":
        return [span, "Their intervals do not overlap, so the model probably serves some subgroups worse than others."]

    sentences = [span, "Their intervals do not overlap, so the score really changes from period to period."]
    if _overlap(best, rows[-1]):
        sentences.append(
            "The latest period is not clearly below the best, but a future one may be as bad as the worst."
        )
    else:
        sentences.append("The latest period is clearly worse than the best, so check the model on recent texts.")
    return sentences


def _on_requirement(result: ReportData, rows: Sequence[AuditRow], noun: str) -> list[str]:
    scores = [row.required for row in rows if row.required]
    if not scores:
        return []
    ((metric, level),) = result.setup.require.items()
    met = sum(round(score.value, 12) >= level for score in scores)
    sentence = f"The required {metric} of {level:g} is met in {met} of {counted(len(scores), noun)}"
    if met == len(scores):
        return [f"{sentence}."]
    clear_misses = sum(score.high < level for score in scores)
    other_misses = len(scores) - met - clear_misses
    if clear_misses and other_misses:
        return [f"{sentence}. It is clearly missed in {clear_misses}, and missed perhaps by chance in {other_misses}."]
    if clear_misses:
        return [f"{sentence}, and clearly missed in {clear_misses}."]
    return [f"{sentence}. Where it is missed, that may be chance."]


def _overlap(first: AuditRow, second: AuditRow) -> bool:
    return first.score.low <= second.score.high and second.score.low <= first.score.high
