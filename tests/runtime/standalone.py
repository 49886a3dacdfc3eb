"""Predict with a copy of the runtime's files, in a process that can import only numpy and the standard library.

Its arguments are the folder that holds the copy as `gramtune_runtime`, and a JSON file of [model, columns] pairs.
It prints the predictions as JSON.
"""

import json
import sys
from pathlib import Path


class RefuseOtherPackages:
    @staticmethod
    def find_spec(name, path=None, target=None):
        package = name.partition(".")[0]
        if package not in {"numpy", "gramtune_runtime", *sys.stdlib_module_names}:
            raise ModuleNotFoundError(f"{name} is neither numpy nor in the standard library")


def answers(model, columns):
    """The prediction, under the column names that gramtune's tables give it."""
    prediction = model.predict(columns)
    table = {}
    for target, values in prediction.values.items():
        labels = model.scorer.labels.class_labels(target)
        if model.scorer.labels.numeric:
            cells = values.tolist()
        elif model.scorer.labels.multilabel:
            cells = [[labels[code] for code in marks.nonzero()[0]] for marks in values]
        else:
            cells = [labels[code] for code in values]
        if target in prediction.answered:
            cells = [cell if given else None for cell, given in zip(cells, prediction.answered[target], strict=True)]
        table[f"predicted_{target}"] = cells
        for code, label in enumerate(labels):
            table[f"probability_{target}_{label}"] = prediction.probabilities[target][:, code].tolist()
    return table


def main():
    sys.meta_path.insert(0, RefuseOtherPackages)
    sys.path.insert(0, sys.argv[1])
    from gramtune_runtime.compact import read_compact_model

    requests = json.loads(Path(sys.argv[2]).read_text())
    print(json.dumps([answers(read_compact_model(Path(model)), columns) for model, columns in requests]))


if __name__ == "__main__":
    main()
