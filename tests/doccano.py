"""Files as doccano's package `data_export` writes them for a project of text classification."""

import zipfile
from pathlib import Path

import pandas as pd


def write_doccano(name, rows):
    """`rows` are pairs of a text and its labels. Every fifth row has a comment."""
    comments = [["Not sure, ask __label__ann"] if row % 5 == 1 else [] for row in range(len(rows))]
    texts = [text for text, _ in rows]
    labels = [sorted(labels) for _, labels in rows]
    frame = pd.DataFrame({"id": range(1, len(rows) + 1), "text": texts, "label": labels, "Comments": comments})
    suffix = Path(name).suffix
    if suffix == ".csv":
        frame.assign(label=frame.label.map("#".join), Comments=frame.Comments.map("#".join)).to_csv(name, index=False)
    elif suffix == ".txt":
        before = frame.label.map(lambda labels: " ".join(f"__label__{label}" for label in labels))
        after = frame.Comments.map(lambda comments: " ".join(f"__comment__{comment}" for comment in comments))
        (before + " " + frame.text + " " + after).to_csv(name, index=False, header=False)
    else:
        frame.to_json(name, orient="records", force_ascii=False, lines=suffix == ".jsonl")


def write_doccano_zip(name, suffix, members):
    """Each of the `members` has a file with the rows as that member annotated them."""
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, rows in members.items():
            write_doccano(f"{member}.{suffix}", rows)
            archive.write(f"{member}.{suffix}")
