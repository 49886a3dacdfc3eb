"""How good a model is: its predictions of labelled rows, scored and examined.

`core.Evaluation` is the one record of such predictions. `run`, `evaluate`, `compare`, `export` and `refit` all take
their scores from it, so the same predictions always get the same score and the same interval.

    core, resampling     the record, and the bootstrap of its `scores`
    classes, mistakes    its tables of classes, and its wrong rows
    result               a fitted result's evaluations by split, and its summary.json (whose keys are in `summary`)
    analysis             the closer look that the report shows: `audits`, `reliability`, `ngrams`, `examples`
    baselines            simpler models to compare with, and the `learning_curve`
    saved_model          `gramtune evaluate`
    comparison           `gramtune compare`, with `stored_test` and `recoding`
"""
