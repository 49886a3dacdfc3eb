"""From a table to the model that ships, beside a ten-line script."""

import pandas as pd
from sklearn.linear_model import Ridge

from benchmarks.cases import CASES, final_score, final_summary
from benchmarks.few_rows import script
from benchmarks.measuring import gramtune, print_table, timed


def run(bench):
    rows = []
    for case in CASES:
        usages = case.init(bench, case.name), gramtune("run", f"{case.name}.toml")
        cpu, wall = (sum(getattr(usage, kind) for usage in usages) for kind in ("cpu", "wall"))
        train, test = case.tables(bench)
        seconds, predicted = timed(scripted, train, test.text)
        scores = final_score(case.name, case.metric), case.score(test.iloc[:, 1:], predicted)
        trials = final_summary(case.name)["budget"]
        rows.append((case.title, trials, wall, cpu, f"{scores[0]:.3f}", seconds, f"{scores[1]:.3f}", cpu / seconds))
    print_table(
        ["`init` and `run`", "trials", "s", "CPU s", "test score", "the script's CPU s", "its score", "ratio"], rows
    )


def scripted(train, new_texts):
    predictions = {}
    for name in train.columns[1:]:
        model = script().set_params(linearsvc=Ridge()) if train[name].dtype == float else script()
        predictions[name] = model.fit(train.text, train[name]).predict(new_texts)
    return pd.DataFrame(predictions)
