"""A model can be built again in scikit-learn from the report's methods alone."""

import re
from pathlib import Path

import pandas as pd
import pytest
from scipy.stats import spearmanr
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline, make_union

from gramtune.data.samples import write_sample
from gramtune.report.data import ReportData
from gramtune.report.methods import methods


def found(pattern, text):
    match = re.search(pattern, text)
    assert match, (pattern, text)
    return match[1]


def read_split(split, kind):
    (path,) = Path("data", f"{split}_data_sets").glob(f"*_{kind}.tsv")
    return pd.read_csv(path, sep="\t", quoting=3, keep_default_na=False)


@pytest.mark.slow
def test_the_best_member_of_task1(command, light_runs):
    write_sample("task1", Path("data"))
    command("run", "task1", "--trials", 12)
    result = ReportData.load(Path("storage/task1/ridge"))
    text = methods(result)

    # These statements have no number to read, and the pipeline below does as they say.
    for statement in (
        "were joined by line breaks",
        "their white space was left as it was",
        "of every length from 1 to a maximum. Character n-grams include white space and run across word boundaries",
        "Both kinds formed one tf-idf vector, as scikit-learn's TfidfTransformer computes it",
        "scaled to an L2 norm of 1",
        "Every n-gram of the training documents was kept",
        "the plain count as the term frequency, and words split at white space.",
        "with an intercept, as in scikit-learn's Ridge",
        "trained on all training and dev documents",
    ):
        assert statement in text
    targets = re.findall("“(.*?)”", found("the sum of (.*?) from", text))
    text_column = found("from the column “(.*?)”", text)
    document_column = found(r"the same (\w+) were joined", text)
    best = found(r"The best ridge model has (.*?)\. Its", text)
    characters = int(found(r"character n-grams with a maximum length of (\d+)", best))
    words = int(found(r"word n-grams with a maximum length of (\d+)", best))
    lower_cases_words = {"word n-grams only": True, "no n-grams": False}[found("lower-casing of (.*?);", best)]
    alpha = float(found(r"\(alpha\) of ([\d.]+)", best))

    def documents_and_sums(*splits):
        answers = pd.concat([read_split(split, "answers") for split in splits])
        students = pd.concat([read_split(split, "students") for split in splits]).set_index(document_column)
        documents = answers.groupby(document_column)[text_column].agg("\n".join)
        return documents, students.loc[documents.index, targets].sum(axis=1)

    def character_ngrams(document):
        lengths = range(1, characters + 1)
        return [document[start : start + length] for length in lengths for start in range(len(document) - length + 1)]

    counts = make_union(
        CountVectorizer(analyzer=character_ngrams),
        CountVectorizer(tokenizer=str.split, token_pattern=None, lowercase=lower_cases_words, ngram_range=(1, words)),
    )
    model = make_pipeline(counts, TfidfTransformer(), Ridge(alpha, tol=1e-8)).fit(*documents_and_sums("train", "dev"))
    documents, sums = documents_and_sums("test")
    score = spearmanr(model.predict(documents), sums).statistic
    assert f"The best model alone reached {score:.3f}." in text
    assert score == pytest.approx(result.summary.baselines[0].score.value, abs=1e-9)

    page = Path("storage/task1/report.html").read_text()
    assert "use them only to rank the texts" in page
    assert "The largest errors" not in page
    constant = result.summary.baselines[-1].score
    assert (constant.low, constant.value, constant.high) == (0, 0, 0)
