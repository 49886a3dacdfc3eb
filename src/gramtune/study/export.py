"""`gramtune export`: one linear model that needs no training data: the blend itself, or a stand-in for a result."""

from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from gramtune.console import notice
from gramtune.evaluation.core import Evaluation
from gramtune.evaluation.scores import BaselineScore
from gramtune.files import replacing
from gramtune.model.ensemble import Ensemble
from gramtune.model.file.archive import MODEL_FILE, is_compact_file, load_model, save_model
from gramtune.plan.settings import Settings
from gramtune.processes import one_thread
from gramtune.report.data import ReportData
from gramtune.runtime.errors import InputError, quoted, warn
from gramtune.runtime.prediction import Prediction
from gramtune.study.checks import check_data
from gramtune.study.outputs import Replacing, workers_for, write_outputs
from gramtune.study.overtaking import refuse_if_overtaken
from gramtune.study.publish import exclusive_outputs
from gramtune.study.result_folder import EXPORT_FILE, model_info
from gramtune.study.results import ResultBuilder, plan_stored_trials
from gramtune.training.blend import Blend
from gramtune.training.distillation import Distilled
from gramtune.training.fit import recipe_of
from gramtune.training.recipe import Result
from gramtune.variants.compact.fitter import CompactFitters
from gramtune.variants.compact.limits import NgramLimits
from gramtune.variants.linear import LinearVariant
from gramtune.variants.registry import BLEND


@dataclass(frozen=True)
class ExportOptions:
    """The flags of `export`. A limit that is None stays the study's. Without `embeddings`, only texts are read."""

    max_ngrams: int | None = None
    min_texts: int | None = None
    embeddings: bool = True
    word_vectors: bool = True

    def limits(self, of_study: NgramLimits) -> NgramLimits:
        max_ngrams = of_study.max_ngrams if self.max_ngrams is None else self.max_ngrams
        min_texts = of_study.min_texts if self.min_texts is None else self.min_texts
        return NgramLimits(max_ngrams, min_texts)

    def are_met_by(self, model: Ensemble, limits: NgramLimits) -> bool:
        """Whether a model that was made under these `limits` is already the export."""
        if model.has_subword_weights and not self.word_vectors:
            return False
        return model.is_compact and self.limits(limits) == limits and (self.embeddings or not model.reads_dense_inputs)


class ExportReport(NamedTuple):
    """In `scores`, the export is the `result` and the model that it stands for is the baseline. A copy has none."""

    path: Path
    original: ReportData
    is_copy: bool
    scores: list[BaselineScore]


def export_study(settings: Settings, path: Path | None, options: ExportOptions) -> ExportReport:
    """The result's own outputs are brought up to date first, since the export is compared with them."""
    path = path or settings.outputs / EXPORT_FILE
    if path.exists() and not _is_export(path):
        raise InputError(f"-o would overwrite {path}, which is not an exported model. Name another file, or remove it.")
    asked = settings.options.variants
    if len(asked) > 1:
        raise InputError(f"`export` writes the model of one variant, but --variant names {quoted(asked)}; keep one.")
    plan = plan_stored_trials(settings, keeps_added_variants=_exports_blend(settings))
    log = check_data(plan)
    with settings.options.database() as database:
        chosen = cache(partial(_chosen_result, settings, ResultBuilder(plan, database, log)))
        (report,) = write_outputs(plan, database, lambda: [chosen()], log, Replacing.OUTDATED)
        with exclusive_outputs(settings.outputs):
            refuse_if_overtaken(plan, database)
            return _write_export(settings, chosen(), report, path, options)


def _write_export(
    settings: Settings, result: Result, report: ReportData, path: Path, options: ExportOptions
) -> ExportReport:
    source = settings.outputs / result.name / MODEL_FILE
    if is_compact_file(source) and options.are_met_by(load_model(source)[0], result.main.fitters.limits):
        with replacing(path) as draft:
            draft.write_bytes(source.read_bytes())
        return ExportReport(path, report, True, [])
    model, out_of_fold = compact_model(result, options, workers_for(settings, result))
    evaluation = _evaluation(result, model, out_of_fold, report)
    metric = result.main.cv.metric
    test_scores = evaluation.scores(metric) if evaluation and evaluation.on_test else None
    save_model(path, model, model_info(result.main, settings.file.data, model, test_scores))
    differences = evaluation.against(report.analysis.estimates, metric, "full", report.name) if evaluation else []
    return ExportReport(path, report, False, differences)


def compact_model(result: Result, options: ExportOptions, workers: int) -> tuple[Ensemble, Prediction]:
    """The blend of those of the result's variants that add up to one linear model, and its out-of-fold predictions."""
    cv = result.main.cv
    reasons = {}
    for variant in (search.variant for search in result.searches):
        if not isinstance(variant, LinearVariant):
            reasons[variant.name] = f"`{variant.name}` has no linear form"
        elif variant.numeric != cv.task.numeric:
            reasons[variant.name] = f"`{variant.name}` predicts {'numbers' if variant.numeric else 'classes'}"
        elif variant.dense_inputs and not options.embeddings:
            reasons[variant.name] = f"`{variant.name}` needs more than the texts"
        elif variant.reads_word_vectors and not options.word_vectors:
            reasons[variant.name] = f"`{variant.name}` uses word vectors"
    if len(reasons) == len(result.searches):
        raise InputError(
            f"There is nothing to export: {'; '.join(reasons.values())}. Choose a linear variant with --variant."
        )
    for reason in reasons.values():
        notice(f"{reason}, so the export leaves it out.")
    usable = [selection for selection in result.selections if selection.search.variant.name not in reasons]
    if isinstance(result, Blend):
        targets = result.targets
    else:
        targets = [name for target in cv.targets for name in target.targets]
    fitters = CompactFitters(options.limits(result.main.fitters.limits))
    blend = Blend("export", result.main, usable, targets, fitters, require=result.require, adapt=result.adapt)
    if isinstance(result, Distilled):  # The teacher stays as it is.
        blend = replace(result, name="export", student_fitters=fitters, left_out=list(reasons))
    with one_thread():
        recipe = recipe_of(blend, workers)
        for warning in recipe.warnings:
            warn(warning)
        if recipe.required:
            recipe.required.check(cv.task.multilabel)
            for warning in recipe.required.warnings():
                warn(warning)
        model = recipe.fit(cv.data.final_training, cv.data.dataset.unlabelled or cv.data.dataset.test).final
        return model, recipe.out_of_fold()


def _is_export(path: Path) -> bool:
    """A damaged file counts as an export if it has an export's name, so that exporting again repairs it."""
    if path.name == MODEL_FILE and path.with_name("summary.json").exists():
        return False
    return is_compact_file(path) or (path.is_file() and path.name == EXPORT_FILE)


def _exports_blend(settings: Settings) -> bool:
    return settings.file.blend and list(settings.options.variants) in ([], [BLEND])


def _chosen_result(settings: Settings, builder: ResultBuilder) -> Result:
    """The result that --variant names, or else the blend, or else the first listed variant that has trials."""
    names = builder.variants_with_trials()
    if _exports_blend(settings):
        return builder.blend()
    listed = [name for name in settings.file.variants if name in names]
    return builder.top_trials((listed or names)[0])


def _evaluation(result: Result, model: Ensemble, out_of_fold: Prediction, original: ReportData) -> Evaluation | None:
    """The export's predictions of the rows that the model which it stands for was scored on."""
    if original.provenance.given_test:
        notice("The study's own model was last scored on another test set, so the two are not compared.")
        return None
    cv = result.main.cv
    test = cv.data.dataset.test
    if test and original.analysis.on_test:
        return Evaluation(cv.task, test, model.predict(test))
    return Evaluation(cv.task, cv.data.validated, out_of_fold, original.setup.held_out)
