"""The methods on the features, the searches and the chosen trials: enough to build each of those models again."""

from collections.abc import Iterator, Sequence

from gramtune.console import counted, figure, listed
from gramtune.evaluation.summary import MemberSummary
from gramtune.report.data import ReportData
from gramtune.report.wording import metric_in_a_paper
from gramtune.search.record import SearchRecord
from gramtune.studyfile.space import Choice, Dimension, Params, Space, fixed, searched, show, space_of_trials
from gramtune.variants.registry import BUILT_IN

_SAMPLERS = {
    "random": "random search",
    "qmc": "quasi-random (Sobol) search",
    "tpe": "TPE (Bergstra et al. 2011)",
}
_PORTFOLIO = "portfolio"
_OTHER_ORIGINS = {
    "enqueued": "We chose the settings of {} ourselves.",
    "copied": "We also took over {} from an earlier search with other ranges.",
    "objective": "We also took over {} from a separate Optuna search.",
}
_NGRAMS = {"char_ngrams": "character n-grams", "word_ngrams": "word n-grams"}
_NUMBERS = {
    "C": "a regularisation parameter C of",
    "alpha": "an L2 penalty (alpha) of",
    "nb_power": "a power of the naive Bayes weights of",
    "smoothing": "additive smoothing of",
    "transfer_scale": "the first target's scores scaled by",
    "max_df": "a maximum document frequency of",
    "trees": "a number of trees of",
}
# The phrase around a parameter's values, and words for the values that a reader could not guess.
_CHOICES: dict[str, tuple[str, dict[object, str]]] = {
    "lowercase": ("lower-casing of {}", {"all": "all n-grams", "words": "word n-grams only", "none": "no n-grams"}),
    "tokens": (
        "words split at {}",
        {"whitespace": "white space", "punctuation": "white space, with each punctuation mark as a word of its own"},
    ),
    "sublinear_tf": ("{} as the term frequency", {True: "1 + ln(count)", False: "the plain count"}),
    "idf": ("{} weighting", {True: "tf-idf", False: "term frequency"}),
    "class_weight": ("{} class weights", {"none": "equal"}),
    "norm": ("{} normalisation", {"l1": "L1", "l2": "L2", "none": "no"}),
    "penalty": ("an {} penalty", {"l1": "L1", "l2": "L2"}),
    "max_features": ("the {} of the number of features at each split", {"sqrt": "root", "log2": "logarithm"}),
    "layers": ("{} of the encoder", {"all": "all layers", "inner": "the inner layers", "last": "the last layer"}),
}
_MOST_MEMBERS_IN_WORDS = 4
_MOST_MEMBERS_LISTED = 20


def features(result: ReportData) -> Iterator[str]:
    """How a text becomes a vector, for the variants that read n-grams."""
    setup = result.setup
    spaces = [search.space for search in result.searches]
    reads_characters = any("char_ngrams" in space for space in spaces)
    reads_only_words = any("max_df" in space for space in spaces)
    if reads_characters:
        yield (
            "Each text was represented by its character n-grams and its word n-grams, of every length from 1 to a "
            "maximum. Character n-grams include white space and run across word boundaries. Both kinds formed one "
            "tf-idf vector, as scikit-learn's TfidfTransformer computes it: each term frequency was multiplied by "
            f"1 + ln((1 + n) / (1 + df)), where df of the n training {setup.unit}s have the n-gram, and the whole "
            "vector was scaled to an L2 norm of 1."
        )
    if reads_only_words:
        yield (
            "The word models read lower-cased word n-grams of every length from 1 to a maximum, which were split and "
            "weighted as by scikit-learn's TfidfVectorizer."
        )
    if not (reads_characters or reads_only_words):
        return
    if setup.ngrams is None:
        if reads_characters:
            yield f"Every n-gram of the training {setup.unit}s was kept."
        return
    with_distilled = " (counting those that the teacher labelled)" if setup.distilled_on else ""
    yield (
        f"Only n-grams that occur in at least {counted(setup.min_texts, 'training text')}{with_distilled} were "
        f"considered, and the final model has {setup.ngrams:,} of them. Any beyond the model's size limit were "
        "dropped, beginning with the smallest product of document frequency and squared weight in a preliminary "
        "linear model."
    )
    if reads_characters and setup.longest_ngrams:
        characters, words = setup.longest_ngrams
        yield (
            f"All trials shared one such vector, with n-grams of up to {counted(characters, 'character')} and "
            f"{counted(words, 'word')}. A trial with a lower maximum ignored the longer n-grams in it."
        )


def variant_search(searches: Sequence[SearchRecord], first: SearchRecord) -> Iterator[str]:
    """The sentences on one variant's searches. What they share with the `first` search is not said again."""
    space = _space_tried(searches[0])
    variant = searches[0].variant
    family = BUILT_IN[variant].description if variant in BUILT_IN else None
    yield f"The model called {variant} is {family or 'our own'}."
    yield _trials(searches)

    already_said = {} if variant == first.variant else _space_tried(first)
    if not already_said.keys() <= space.keys():
        already_said = {}
    varied = [_parameter(name, space[name]) for name in searched(space)]
    if varied:
        opening = "Between them, they used" if _has_only_given_settings(searches[0]) else "The search ranged over"
        yield f"{opening} {_with_semicolons(varied)}."
    constant = [_parameter(name, space[name]) for name in fixed(space) if already_said.get(name) != space[name]]
    if constant:
        yield f"Every trial used {_with_semicolons(constant)}."
    if len(constant) < len(fixed(space)):
        yield f"The other settings were as for {first.variant}."

    if any(search.raced for search in searches):
        yield "A Gaussian process predicted each trial's scores on its remaining folds, to stop weak trials early."
    for origin, sentence in _OTHER_ORIGINS.items():
        count = sum(search.origins.get(origin, 0) for search in searches)
        if count:
            yield sentence.format(counted(count, "trial"))
    pruned = sum(search.pruned for search in searches)
    if pruned:
        yield f"We pruned {counted(pruned, 'further trial')} as unpromising before the last fold."


def members(result: ReportData) -> Iterator[str]:
    """The hyperparameters of the final model's trials. Where they are many, each search's first stands in words."""
    count = len(result.summary.members)
    for search in result.searches:
        chosen = [member for member in result.summary.members if member.study == search.name]
        if not chosen:
            continue
        constants = fixed(_space_tried(search))
        names = [name for name in chosen[0].params if not _all_have(chosen, name, constants)]
        model = f"{search.variant} model"
        if sum(other.variant == search.variant for other in result.searches) > 1:
            model += f" of “{search.name.rpartition('/')[2]}”"

        if result.is_blend:
            yield f"{'One' if chosen[1:] else 'The'} {model} has {_in_words(chosen[0], names)}."
        else:
            if names:
                yield f"The best {model} has {_in_words(chosen[0], names)}."
            where = "on the dev set" if result.setup.on_dev else "in cross-validation"
            score = f"{metric_in_a_paper(search.metric)} {where} was {figure(chosen[0].score)}"
            yield f"Its {score}." if names else f"The {model}'s {score}."

        if not chosen[1:] or not (names or result.is_blend) or count > _MOST_MEMBERS_LISTED:
            continue
        if count <= _MOST_MEMBERS_IN_WORDS or len(chosen) == 2:
            for member in chosen[1:]:
                yield f"Another has {_in_words(member, names)}."
        else:
            others = [_values(member, names) for member in chosen[1:]]
            yield f"The other {len(others)} have these values, in the same order: {listed(others)}."
    if count > _MOST_MEMBERS_LISTED:
        yield "The hyperparameters of the other models are listed in summary.json."


def _in_words(member: MemberSummary, names: Sequence[str]) -> str:
    phrases = [f"a weight of {_weights(member)} in the sum"] if member.weights else []
    phrases += [_parameter(name, Choice((member.params[name],))) for name in names if name in member.params]
    return _with_semicolons(phrases)


def _all_have(chosen: Sequence[MemberSummary], name: str, constants: Params) -> bool:
    return name in constants and all(member.params.get(name) == constants[name] for member in chosen)


def _weights(member: MemberSummary) -> str:
    weights = member.weights or {}
    if len(weights) == 1:
        return f"{next(iter(weights.values())):.2f}"
    return listed([f"{weight:.2f} for {target}" for target, weight in weights.items()])


def _values(member: MemberSummary, names: Sequence[str]) -> str:
    values = [_weights(member)] if member.weights else []
    values += [_value(name, member.params[name]) if name in member.params else "none" for name in names]
    return f"({'; '.join(values)})"


def _has_only_given_settings(search: SearchRecord) -> bool:
    return _PORTFOLIO in search.origins and all(origin in (_PORTFOLIO, *_OTHER_ORIGINS) for origin in search.origins)


def _space_tried(search: SearchRecord) -> Space:
    """The space that a sampler drew from. Where none did, it is only the values that the trials really had."""
    if not _has_only_given_settings(search):
        return search.space
    tried = space_of_trials([trial.params for trial in search.trials])
    return {name: tried[name] for name in search.space if name in tried}


def _trials(searches: Sequence[SearchRecord]) -> str:
    if not searched(searches[0].space):
        return "None of its hyperparameters was searched."
    finished = [len(search.trials) - search.added for search in searches]
    trials = counted(max(finished), "trial")
    if min(finished) < max(finished):
        trials = f"{min(finished):,} to {trials}"
    if len(searches) > 1:
        trials += f" for each of {len(searches)} targets"

    origins = dict.fromkeys(origin for search in searches for origin in search.origins if origin not in _OTHER_ORIGINS)
    ways = []
    for origin in origins:
        if origin == _PORTFOLIO:
            ways.append("taken from gramtune's predefined list")
        else:
            ways.append("chosen by " + _SAMPLERS.get(origin, f"Optuna's {origin}"))
    settings = f", whose hyperparameters were {' or '.join(ways)}" if ways else ""
    return f"We ran {trials}{settings}."


def _parameter(name: str, dimension: Dimension) -> str:
    """A parameter and its values, in words."""
    if isinstance(dimension, Choice):
        choices = dimension.values
        if all(isinstance(value, int | float) for value in choices):
            choices = tuple(sorted(choices))
        *others, last = [_value(name, value) for value in choices]
        values = f"{', '.join(others)} or {last}" if others else last
    else:
        values = f"{dimension.low:g} to {dimension.high:g}"
        if dimension.log:
            values += " on a logarithmic scale"
        elif dimension.step:
            values += f" in steps of {dimension.step:g}"

    if name in _NGRAMS:
        return f"no {_NGRAMS[name]}" if values == "0" else f"{_NGRAMS[name]} with a maximum length of {values}"
    if name in _CHOICES:
        return _CHOICES[name][0].format(values)
    return f"{_NUMBERS.get(name, f'{name} set to')} {values}"


def _value(name: str, value: object) -> str:
    words = _CHOICES[name][1] if name in _CHOICES else {}
    return words.get(value) or show(value)


def _with_semicolons(phrases: Sequence[str]) -> str:
    """A list of phrases that may themselves hold commas."""
    if len(phrases) > 2:
        return f"{'; '.join(phrases[:-1])}; and {phrases[-1]}"
    return ", and ".join(phrases)
