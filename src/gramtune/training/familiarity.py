"""Setting which texts are unfamiliar to a fitted model, and what it predicts for them."""

from collections import Counter
from dataclasses import replace

import numpy as np
from scipy.special import logit

from gramtune.data.corpus import Corpus
from gramtune.model.ensemble import Ensemble
from gramtune.model.linear import LinearMember
from gramtune.runtime.familiarity import Familiarity
from gramtune.tasks.base import Task

_MOST_TEXTS = 3000
_FEWEST_TEXTS_OF_A_LETTER = 3
_LOWEST_QUANTILE = 0.01  # One stray training text in another script must not switch the rule off.
_FACTOR = 0.5
_SMALLEST_SHARE = 1e-6


def with_familiarity(model: Ensemble, training: Corpus) -> Ensemble:
    """The model with a rule for unfamiliar texts, unless it reads its texts as they are, as in the papers."""
    if not training.preprocessing.normalize:
        return model
    rows = np.random.RandomState(0).permutation(len(training))[:_MOST_TEXTS]
    texts = training.take(rows).texts
    characters = sorted(_known_characters(model, texts))
    letters = "".join(character for character in characters if character.isalpha())
    signs = "".join(character for character in characters if not character.isalpha())
    if not letters:
        return model
    familiarity = Familiarity(letters, 0.0, _usual_scores(model.task, training), signs)
    lowest = float(np.quantile(familiarity.known_letter_shares(texts), _LOWEST_QUANTILE))
    familiarity = replace(familiarity, least_share=_FACTOR * lowest)
    return replace(model, steps=replace(model.steps, familiarity=familiarity))


def _known_characters(model: Ensemble, texts: list[str]) -> set[str]:
    """A member with a list of n-grams knows their characters, and any other those that several `texts` have."""
    characters: set[str] = set()
    vocabularies = [member.vocabulary for member, _ in model.members if isinstance(member, LinearMember)]
    for vocabulary in vocabularies:
        characters.update("".join([*vocabulary.characters, *vocabulary.words]).lower())
    if len(vocabularies) < len(model.members) or not characters:
        frequencies = Counter(character for text in texts for character in set(text.lower()))
        characters.update(character for character, count in frequencies.items() if count >= _FEWEST_TEXTS_OF_A_LETTER)
    return characters


def _usual_scores(task: Task, training: Corpus) -> dict[str, list[float]]:
    """For each target, the scores of a model that reads nothing."""
    weights = task.weights(training) * task.share_factors(training)
    usual = {}
    for name, gold in task.gold(training).items():
        if task.numeric:
            scores = np.average(gold[:, None], axis=0, weights=weights)
        elif task.multilabel:
            shares = weights @ gold / weights.sum()
            scores = logit(shares.clip(_SMALLEST_SHARE, 1 - _SMALLEST_SHARE))
        else:
            shares = np.array([weights[gold == code].sum() for code in range(task.score_columns(name))]) / weights.sum()
            scores = np.log(shares.clip(_SMALLEST_SHARE))
            scores -= scores.mean()
        usual[name] = scores.tolist()
    return usual
