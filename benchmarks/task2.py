"""`task2`'s search with 4,000 trials on all of drama-speeches, with and without racing, extrapolated."""

from dataclasses import replace

from benchmarks.measuring import gramtune, print_table, search_of, stored_history, timed
from benchmarks.racing import fits, raced
from benchmarks.svm import FOLDS, SETTINGS, SPACE
from gramtune.search.sampling import draw
from gramtune.studyfile.space import space_of_trials

VARIANT = "svm-hierarchical"
TRIALS = 4000
ROWS = 188_100
ROWS_OF_THE_RACE = 2000
PAPER_SPACE = f'normalize = "none"\nduplicates = "keep"\n{SPACE}\nlowercase = ["words", "none"]'
MIDDLE_SETTING = {"char_ngrams": 5, "word_ngrams": 4, "lowercase": "words"}


def run(bench):
    group, alone = fold_seconds(bench)
    race_fits = fits_of_a_race(bench)
    print_table(
        [f"{TRIALS:,} trials", "CPU s of one", "how many", "CPU hours"],
        [
            ("unraced: a fold of a group", group, SETTINGS * FOLDS, group * SETTINGS * FOLDS / 3600),
            ("raced: a fold of a trial", alone, race_fits, alone * race_fits / 3600),
        ],
    )


def fold_seconds(bench):
    """The CPU seconds on one fold at the middle orders: of one setting's share of the trials, and of a single trial."""
    search = search_of(
        bench.excerpt("drama-speeches", ROWS // 10 if bench.quick else ROWS, VARIANT, PAPER_SPACE), VARIANT
    )
    trials = [draw(search.cv.space, 0, slot) | MIDDLE_SETTING for slot in range(TRIALS // SETTINGS)]
    evaluator = search.variant.evaluator(replace(search.cv, space=space_of_trials(trials)))
    evaluator.plan(trials)
    (target,) = search.cv.targets
    # At this size, a process keeps so few earlier fits that a raced trial gains little from them.
    alone, _ = timed(evaluator.fold_score, target, trials[0] | {"C": 0.5}, 0)
    group, _ = timed(evaluator.path_fold_scores, target, trials, 0)
    return group, alone


def fits_of_a_race(bench):
    """How many folds a race scores on a small excerpt."""
    study = raced(bench.excerpt("drama-speeches", ROWS_OF_THE_RACE, VARIANT, PAPER_SPACE))
    gramtune("worker", study, "--trials", TRIALS // 10 if bench.quick else TRIALS, "--workers", 1)
    return fits(stored_history(f"drama-speeches/{VARIANT}"))
