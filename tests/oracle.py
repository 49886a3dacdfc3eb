"""The models as a plain scikit-learn user would write them. Nothing here imports gramtune."""

import warnings

import numpy as np
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import Normalizer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.class_weight import compute_sample_weight

TIGHT = {"tol": 1e-6, "max_iter": 200_000}


def character_counter(order, lowercase=False):
    # scikit-learn's own "char" analyser would squeeze runs of white space.
    def ngrams(text):
        text = text.lower() if lowercase else text
        return [text[at : at + n] for n in range(1, order + 1) for at in range(len(text) - n + 1)]

    return CountVectorizer(analyzer=ngrams)


def word_counter(order, lowercase, tokens="whitespace"):
    return CountVectorizer(
        token_pattern=r"\w+|\S" if tokens == "punctuation" else r"\S+", ngram_range=(1, order), lowercase=lowercase
    )


def features(params):
    characters = params["char_ngrams"]
    words = params["word_ngrams"]
    lowercase = params["lowercase"]
    counters = [character_counter(characters, lowercase == "all")] * bool(characters)
    counters += [word_counter(words, lowercase != "none", params.get("tokens"))] * bool(words)
    return make_pipeline(make_union(*counters), TfidfTransformer(sublinear_tf=params["sublinear_tf"]))


def rows(params, texts, new_texts):
    pipeline = features(params)
    return pipeline.fit_transform(texts), pipeline.transform(new_texts)


def ridge(params, texts, targets, new_texts, weights=None):
    train, new = rows(params, texts, new_texts)
    if train.shape[0] * train.shape[1] < 2e6:
        return Ridge(params["alpha"], solver="svd").fit(train.toarray(), targets, weights).predict(new.toarray())
    return Ridge(params["alpha"], solver="sparse_cg", tol=1e-10).fit(train, targets, weights).predict(new)


def linear_svc(params, **settings):
    weights = "balanced" if params["class_weight"] == "balanced" else None
    return LinearSVC(C=params["C"], class_weight=weights, random_state=0, **settings)


def distances(params, train, labels, new, classes, settings=TIGHT, weights=None):
    """(new rows, classes), or one column for two classes. A class that `labels` lacks gets -1."""
    margins = np.full((new.shape[0], len(classes)), -1.0)
    present = np.searchsorted(classes, np.unique(labels))
    if len(present) == 1:
        margins[:, present] = 1
    else:
        values = linear_svc(params, **settings).fit(train, labels, weights).decision_function(new)
        margins[:, present] = np.column_stack([-values, values]) if len(present) == 2 else values
    return margins[:, 1:] if len(classes) == 2 else margins


def both_sides(values):
    return np.hstack([-values, values]) if values.shape[1] == 1 else values


def svm(params, texts, labels, new_texts, weights=None):
    """One column of distances for each class, in sorted order."""
    train, new = rows(params, texts, new_texts)
    return both_sides(distances(params, train, labels, new, np.unique(labels), weights=weights))


def nb_svm(params, texts, labels, new_texts, settings=TIGHT):
    """One column of distances for each class, in sorted order."""
    train, new = rows(params, texts, new_texts)
    columns = []
    for label in np.unique(labels):
        inside = np.asarray(labels == label)
        p, q = (1 + np.asarray((train[part] > 0).sum(axis=0)).ravel() for part in (inside, ~inside))
        scales = sparse.diags_array(np.abs(np.log((p / p.sum()) / (q / q.sum()))) ** params["nb_power"])
        columns.append(linear_svc(params, **settings).fit(train @ scales, inside).decision_function(new @ scales))
    return np.column_stack(columns)


def naive_bayes(params, texts, labels, new_texts):
    """The joint log-likelihood of each class."""
    train, new = rows(params, texts, new_texts)
    weights = compute_sample_weight(None if params["class_weight"] == "none" else "balanced", labels)
    return MultinomialNB(alpha=params["smoothing"]).fit(train, labels, weights).predict_joint_log_proba(new)


def dense_features(vector_columns, number_columns, category_columns):
    """A transformer of DataFrames that hold each dimension of the vectors in a column of its own."""
    return make_column_transformer(
        (make_pipeline(StandardScaler(with_std=False), Normalizer()), vector_columns),
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), number_columns),
        (
            make_pipeline(OneHotEncoder(handle_unknown="ignore", sparse_output=False), StandardScaler()),
            category_columns,
        ),
    )


def hierarchical(params, train, first, second, inner_folds, new, settings=TIGHT):
    """Both layers' distances for tf-idf rows, and the predicted pairs."""
    firsts = np.unique(first)
    seconds = np.unique(second)
    upper = distances(params, train, first, new, firsts, settings)
    unseen = np.zeros((len(first), upper.shape[1]))
    for fold in np.unique(inner_folds):
        held = inner_folds == fold
        unseen[held] = distances(params, train[~held], first[~held], train[held], firsts, settings)

    def extended(matrix, extra):
        return sparse.hstack([matrix, params["transfer_scale"] * (extra - unseen.mean(axis=0))], format="csr")

    lower = both_sides(distances(params, extended(train, unseen), second, extended(new, upper), seconds, settings))
    upper = both_sides(upper)
    pairs = []
    for label, scores in zip(firsts[upper.argmax(axis=1)], lower, strict=True):
        pairs.append((label, seconds[np.where(np.isin(seconds, second[first == label]), scores, -np.inf).argmax()]))
    return upper, lower, pairs


def confident(values):
    return ((values > 0).sum(axis=1) == 1) & (values.max(axis=1) >= 0.1)


def word_vectorizer(params):
    return TfidfVectorizer(
        stop_words="english",
        ngram_range=(1, params["word_ngrams"]),
        max_df=params["max_df"],
        use_idf=params["idf"],
        norm=None if params["norm"] == "none" else params["norm"],
    )


class PapersLogisticRegression(LogisticRegression):
    """The paper's own call stays the reference, though scikit-learn 1.10 deprecates its `C` and its solver."""

    def fit(self, X, y, sample_weight=None):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'C' was deprecated|The solver 'liblinear' was deprecated", FutureWarning)
            return super().fit(X, y, sample_weight)


def word_classifier(variant, params, seed=0):
    if variant == "word-forest":
        return RandomForestClassifier(params["trees"], max_features=params["max_features"], random_state=seed)
    if variant == "word-svm":
        return LinearSVC(C=params["C"], random_state=seed)
    l1_ratio = float(params["penalty"] == "l1")
    return PapersLogisticRegression(C=params["C"], l1_ratio=l1_ratio, solver="liblinear", random_state=seed)


def bias_weights(selected, share):
    size = len(selected)
    return np.where(selected, share * size / selected.sum(), (1 - share) * size / (~selected).sum())
