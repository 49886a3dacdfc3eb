"""300 `svm` trials with and without `race = true`, against plain scikit-learn's full search."""

from pathlib import Path
from statistics import fmean

from benchmarks.measuring import gramtune, print_table, search_of, side_by_side, stored_history, stored_results
from benchmarks.svm import ROWS, SPACE, capped_first_fold
from gramtune.variants.cross_validation import best_trials

TRIALS = 300
TOP = 10
SAMPLED_TRIALS = 6


def run(bench):
    studies = {"drama-speeches": bench.excerpt("drama-speeches", ROWS, "svm", SPACE)}
    studies |= {corpus: bench.study_file(corpus) for corpus in ("germeval2018", "crisislex")}
    usages = {}
    rows = []
    for corpus, study in studies.items():
        flags = ["--variant", "svm", "--trials", TRIALS, "--data", study.parent]
        whole = gramtune("worker", study, *flags)
        usages[corpus] = whole, gramtune("worker", raced(study), *flags, "--name", f"{corpus}-raced")
        race = stored_history(f"{corpus}-raced/svm")
        top = best_trials(stored_results(f"{corpus}/svm"), "maximize", TOP)
        kept = {trial.slot for trial in top} & {trial.slot for trial in race.finished}
        rows.append((corpus, len(kept), len(race.finished), fits(race), usages[corpus][1].cpu))
    print_table(["raced", "of the unraced top 10", "finished", "fits of 1,500", "CPU s"], rows)

    cv = search_of(studies["drama-speeches"], "svm").cv
    results = stored_results("drama-speeches/svm")
    # The cost of a plain fit grows with its character order, so the sample is spread evenly over the orders.
    results.sort(key=lambda result: (result.params["char_ngrams"], result.params["C"]))
    step = TRIALS // SAMPLED_TRIALS
    folds = side_by_side(capped_first_fold, [(cv, result) for result in results[step // 2 :: step]])
    plain = TRIALS * cv.data.fold_count * fmean(fold.features + fold.fit for fold in folds)
    seconds = {"plain scikit-learn, extrapolated": plain}
    seconds |= {title: usage.cpu for title, usage in zip(("unraced", "raced"), usages["drama-speeches"], strict=True)}
    print_table(["drama-speeches", "CPU s", "plain ÷ this"], [(*row, plain / row[1]) for row in seconds.items()])
    print(f"\nThe sampled folds took {[round(fold.features + fold.fit) for fold in folds]} s in scikit-learn.")
    print(f"Their scores differ from gramtune's by at most {max(fold.difference for fold in folds):.4f}.")


def raced(study):
    """A copy of the study file in the working directory."""
    Path("raced.toml").write_text(f"race = true\n{study.read_text()}")
    return Path("raced.toml")


def fits(history):
    return sum(len(trial.fold_scores) for trial in history.finished + history.pruned)
