"""Predict with a copy of the runtime's files, in a process that can import only numpy and the standard library.

Its arguments are the folder that holds the copy as `gramtune_runtime`, a JSON Lines file of rows, and some models.
It prints, as JSON, what each model says of the rows, or why it was refused.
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


def main(folder, rows_file, *paths):
    sys.meta_path.insert(0, RefuseOtherPackages)
    sys.path.insert(0, folder)
    import gramtune_runtime

    rows = [json.loads(line) for line in Path(rows_file).read_text(encoding="utf-8").splitlines()]
    results = []
    for path in paths:
        try:
            model = gramtune_runtime.load(path)
        except gramtune_runtime.GramtuneError as error:
            results.append(str(error))
            continue
        result = {"classes": model.classes, "info": model.info, "answers": model.predict(rows)}
        targets = filter(model.classes.get, model.classes)
        results.append(result | {"probabilities": {name: model.predict_proba(rows, name).tolist() for name in targets}})
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
