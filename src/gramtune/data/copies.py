"""Finding near copies, in time proportional to the number of documents.

Two documents are near copies if their texts have the same key, or are long and share about four fifths of their words.
Of a pair, that must hold for both texts, in either order. A *family* is a set of documents that near copies connect.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from gramtune.data.corpus import Corpus, first_places, first_seen_codes, text_keys
from gramtune.data.dataset import Dataset
from gramtune.data.hashes import text_hashes
from gramtune.data.minhash import BANDS, signatures
from gramtune.runtime.arrays import Array

FINGERPRINT = np.dtype([("key", "<u8"), ("family", "<u8"), ("bands", "<u2", BANDS), ("needed", "u1")])
"""A document's hashed text key, the `key` of the first document of its family, and its signature.

`needed` says in how many bands a near copy must agree with the document.
"""

# Agreeing in so many bands means a Jaccard similarity of about 0.77, 0.91 and 0.98.
_USUAL_BANDS = 11
_BANDS_WITHIN_TEMPLATES = (22, 29)
_NEVER = BANDS + 1
_LARGEST_SHARE_OF_TEXTS = 0.1
_SMALL_FAMILY = 10
_ADDED_BY_A_RETWEET = re.compile(r"\b(?:(?:RT|rt|via) )?_user_|_url_")


def with_fingerprints(dataset: Dataset) -> Dataset:
    """Find the families. Those of train and dev do not depend on the other texts, which may only join them."""
    tuning = fingerprints_of(dataset.tuning)
    corpora = {"train": replace(dataset.train, fingerprints=tuning[: len(dataset.train)])}
    if dataset.dev:
        corpora["dev"] = replace(dataset.dev, fingerprints=tuning[len(dataset.train) :])
    for name, corpus in (("test", dataset.test), ("unlabelled", dataset.unlabelled)):
        if corpus:
            fingerprints = fingerprints_of(replace(corpus, targets={}))
            copied = find_copies(fingerprints, tuning)
            fingerprints["family"][copied >= 0] = tuning["family"][copied[copied >= 0]]
            corpora[name] = replace(corpus, fingerprints=fingerprints)
    return dataset.with_splits(corpora)


def find_copies(fingerprints: Array, known: Array) -> Array:
    """For each of the `fingerprints`, the number of a near copy among the `known` ones, or −1."""
    copied = np.full(len(fingerprints), -1)
    candidates = np.flatnonzero(known["needed"] != _NEVER)
    signed = np.flatnonzero(fingerprints["bands"].any(axis=1))
    earlier, later, agreeing = _similar_pairs(
        np.concatenate([known["bands"][candidates], fingerprints["bands"][signed]])
    )
    is_across = (earlier < len(candidates)) & (later >= len(candidates))
    originals = candidates[earlier[is_across]]
    copies = signed[later[is_across] - len(candidates)]
    is_near = agreeing[is_across] >= known["needed"][originals]
    copied[copies[is_near]] = originals[is_near]

    same_key = first_places(np.concatenate([known["key"], fingerprints["key"]]))[len(known) :]
    return np.where(same_key < len(known), same_key, copied)


def has_earlier_copy(fingerprints: Array, known: Array) -> Array:
    """The mask of the `fingerprints` that have a near copy before them.

    If most of the `known` texts follow a template, a copy must be as close as it must be among those.
    """
    has_copy = first_places(fingerprints["key"]) != np.arange(len(fingerprints))
    needed = known["needed"][known["bands"].any(axis=1)]
    signed = np.flatnonzero(fingerprints["bands"].any(axis=1))
    _, later, agreeing = _similar_pairs(fingerprints["bands"][signed])
    has_copy[signed[later[agreeing >= (np.median(needed) if len(needed) else _USUAL_BANDS)]]] = True
    return np.asarray(has_copy)


def worth_storing(fingerprints: Array) -> Array:
    """The fingerprints that can find more copies than the hashes of the texts' keys can, each once."""
    useful = fingerprints[fingerprints["needed"] != _NEVER]
    _, firsts = np.unique(useful["key"], return_index=True)
    return np.asarray(useful[firsts])


def fingerprints_of(corpus: Corpus) -> Array:
    """The documents' fingerprints, with the families that they form among themselves."""
    fingerprints = np.zeros(len(corpus), FINGERPRINT)
    if corpus.first_lengths is None:
        texts = list(corpus.texts)
        keys = list(corpus.text_keys)
        rows = [row for row, text in enumerate(texts) if "_" in text]
        messages = [_message(texts[row]) for row in rows]
        for row, message, key in zip(rows, messages, text_keys(messages), strict=True):
            texts[row] = message
            keys[row] = key
        fingerprints["key"] = text_hashes(keys)
        fingerprints["bands"], _ = signatures(texts)
    else:
        for side in corpus.pairs:  # A sum is the same in either order.
            hashes = text_hashes(text_keys(side))
            fingerprints["key"] += hashes
            fingerprints["bands"] += _signatures_of_any_length(side, hashes)

    distinct, places = np.unique(first_places(fingerprints["key"]), return_inverse=True)
    class_columns = [labels[distinct] for labels in corpus.targets.values() if isinstance(labels[0], str)]
    families, needed = _families(fingerprints["bands"][distinct], list(map(first_seen_codes, class_columns)))
    fingerprints["family"] = fingerprints["key"][distinct][families][places]
    fingerprints["needed"] = needed[places]
    return fingerprints


def _message(text: str) -> str:
    """The text without what a retweet adds to it, unless that is all of it."""
    message = _ADDED_BY_A_RETWEET.sub("", text)
    return message if message.strip() else text


def _signatures_of_any_length(texts: Sequence[str], keys: Array) -> Array:
    """A short text's signature repeats the hash of its key, so that it agrees only with an equal text's."""
    bands, is_long = signatures(texts)
    quarters = keys.view("<u2").reshape(-1, 4)
    return np.where(is_long[:, None], bands, np.tile(quarters, BANDS // 4))


def _families(bands: Array, class_columns: Sequence[Array]) -> tuple[Array, Array]:
    """For each distinct text, the number of its family's first text, and in how many bands a near copy must agree.

    The texts of a template form a chain, which no folds could divide. Among them, only closer copies form families.
    """
    count = len(bands)
    families = np.arange(count)
    needed = np.full(count, _NEVER)
    is_open: Array = np.asarray(bands.any(axis=1))
    signed = np.flatnonzero(is_open)
    earlier, later, agreeing = _similar_pairs(bands[signed])
    earlier = signed[earlier]
    later = signed[later]
    largest = max(_LARGEST_SHARE_OF_TEXTS * count, 1)
    for least in (_USUAL_BANDS, *_BANDS_WITHIN_TEMPLATES):
        is_linked = (agreeing >= least) & is_open[later]
        graph = coo_array((np.ones(is_linked.sum(), bool), (earlier[is_linked], later[is_linked])), (count, count))
        components = first_places(connected_components(graph, directed=False)[1])
        is_template = np.bincount(components, minlength=count) > largest
        for classes in class_columns:
            is_template[components[_fills_its_class(components, classes)]] = True
        is_settled = is_open & ~is_template[components]
        families[is_settled] = components[is_settled]
        needed[is_settled] = least
        is_open &= ~is_settled
        if not is_open.any():
            break
        largest = min(largest, _SMALL_FAMILY)
    return families, needed


def _fills_its_class(components: Array, classes: Array) -> Array:
    """The mask of the texts whose component has so much of their class that the class could not be learnt without."""
    cells = first_places(components * len(classes) + classes)
    class_sizes = np.bincount(classes)[classes]
    most = np.minimum(class_sizes / 2, np.maximum(class_sizes / 5, _SMALL_FAMILY))
    return np.asarray(np.bincount(cells)[cells] > np.maximum(most, 2))


def _similar_pairs(bands: Array) -> tuple[Array, Array, Array]:
    """Pairs of an earlier and a later signature that agree in enough bands, with the number of those bands.

    A signature is only compared with the first one that has the same two neighbouring bands, for each such two.
    """
    rows = np.arange(len(bands), dtype=np.uint64)
    by_band = np.ascontiguousarray(bands.T)
    found = []
    for band in range(BANDS):
        # Sorting the two bands and the row as one number is several times faster than `argsort`.
        ordered = np.sort(by_band[band].astype(np.uint64) << 48 | by_band[band - 1].astype(np.uint64) << 32 | rows)
        ordered_rows = ordered.astype(np.uint32)
        is_first = np.diff(ordered >> 32, prepend=np.uint64(2**32)) != 0
        earlier = ordered_rows[is_first][np.cumsum(is_first)[~is_first] - 1]
        later = ordered_rows[~is_first]
        agreeing = (bands[earlier] == bands[later]).sum(axis=1, dtype=np.uint32)
        found.append(np.stack([earlier, later, agreeing])[:, agreeing >= _USUAL_BANDS])
    earlier, later, agreeing = np.hstack(found)
    return earlier, later, agreeing
