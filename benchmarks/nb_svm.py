"""What an `nb-svm` trial costs beside an `svm` trial with the same features and `C`."""

from benchmarks.cases import CASES
from benchmarks.measuring import print_table, timed
from gramtune.search.sampling import draw
from gramtune.study.options import Options
from gramtune.study.study import Study
from gramtune.variants.nb_svm import NbSvm

TRIALS = 6


def run(bench):
    rows = []
    for case in (case for case in CASES if case.targets):
        train, _ = case.tables(bench)
        data = {"train": train, "text": "text", "targets": case.targets}
        study = Study.open({"variants": ["svm", "nb-svm"], "data": data, "space": NbSvm.init_space}, Options())
        searches = [study.search(variant) for variant in study.variants]
        trials = [draw(searches[1].cv.space, 0, slot) for slot in range(TRIALS)]
        plain, scaled = (seconds_per_fold(search, trials) for search in searches)
        rows.append((case.name, len(train.drop_duplicates(case.targets)), plain, scaled, scaled / plain))
    print_table(["CPU s a fold", "classes", "`svm`", "`nb-svm`", "ratio"], rows)


def seconds_per_fold(search, trials):
    evaluator = search.variant.evaluator(search.cv)
    evaluator.plan(trials)
    trials = [{name: params[name] for name in search.cv.space} for params in trials]
    return sum(timed(evaluator.scores, search.cv.targets[0], params, 0)[0] for params in trials) / len(trials)
