"""Learn what each level of a many-level column, and each word of a text, says about the target.

One ridge regression takes all such columns together, and each column's share of its prediction becomes an
input. A training row gets that input from the regression that was fitted without the row's fold. Otherwise
it would hold the row's own answer, and the members would trust it far too much.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.utils.extmath import randomized_svd

from keras_dnn.tables import Levels
from keras_dnn.tabular.preprocessing.lookups import (
    CHUNK_TEXTS,
    Lookup,
    Terms,
    Text,
    characters,
    cut,
    lowered,
    piece_keys,
    present,
)
from scratch_ref.notation import Array

PIECE_LENGTHS = (1, 2, 3, 4)  # in Chinese, one character is often a word
MOST_TERMS = 30_000  # words, and as many pieces
LONGEST_WORD = 40  # bytes
SAMPLE_CHARACTERS = 3_000_000  # that the pieces are chosen from
TOPICS, TOPIC_ROWS = 16, 5000
TEXT_PENALTY = 1.0
PENALTIES = 2.0 ** np.arange(-3, 12)  # for a level, in rows at the mean
CLEAR_GAIN = 3.0  # in standard errors
STEPS, TOLERANCE = 60, 1e-4


class SparseColumn(NamedTuple):
    """One column, as the regression sees it."""

    column: str
    matrix: sparse.csr_array  # (rows, levels or terms)
    penalty: float
    keys: tuple[str, ...] | tuple[int, ...] = ()  # of the levels
    terms: tuple[Terms, ...] = ()  # or of a text, each with its inverse document frequency as its table


def best_penalty(codes: Array, residual: Array, weight: Array) -> tuple[float, float]:
    """How far to pull the levels' means towards 0, and by how many standard errors they then help.

    Each row is predicted by the other rows of its level.
    """
    weight = np.broadcast_to(weight.reshape(len(codes), -1), residual.shape)
    others, mass = (level_sums(codes, values)[codes] - values for values in (weight * residual, weight))

    def gains(penalty: float) -> Array:
        return np.asarray((weight * (residual**2 - (residual - others / (mass + penalty)) ** 2)).sum(axis=1))

    penalty = max(PENALTIES.tolist(), key=lambda penalty: gains(penalty).sum())
    by_level = np.bincount(codes, gains(penalty))
    return penalty, float(by_level.sum() / (np.sqrt(by_level @ by_level) or 1))


def level_sums(codes: Array, values: Array) -> Array:
    return np.stack([np.bincount(codes, column) for column in values.T], axis=1)


def keyed(cells: Levels | Array) -> tuple[Array, tuple[str, ...] | tuple[int, ...]]:
    """Each row's position among the keys that occur, and those keys."""
    if isinstance(cells, Levels):
        codes, found = pd.factorize(cells.codes)
        return codes, tuple(cells.names[code] if code >= 0 else "" for code in found.tolist())
    codes, found = pd.factorize(cells.ravel().astype(np.int64))
    return codes, tuple(found.tolist())


def level_block(
    column: str, cells: Levels | Array, residual: Array, min_frequency: int
) -> SparseColumn | None:
    """None if the levels say nothing about rows other than their own."""
    codes, keys = keyed(cells)
    penalty, gain = best_penalty(
        codes, residual[:, :4] if len(codes) > 10**5 else residual, np.ones(len(codes))
    )
    if gain < CLEAR_GAIN / (2 if isinstance(cells, Levels) else 1):  # a number has its say in any case
        return None
    matrix = sparse.csr_array((np.ones(len(codes), np.float32), codes, np.arange(len(codes) + 1)))
    common = np.flatnonzero(np.bincount(codes) >= min_frequency)
    stored: Any = tuple(keys[k] for k in common.tolist())
    return SparseColumn(column, matrix[:, common], penalty, stored) if stored else None


def text_block(
    column: str, cells: Levels, min_frequency: int, random: np.random.Generator
) -> SparseColumn | None:
    """TF-IDF of the words, beside that of the pieces. None if no two cells share any."""
    codes, texts = present(cells)
    used, codes = np.unique(codes % len(texts), return_inverse=True)
    texts = [texts[k] for k in used.tolist()]
    matrices, found = [], []
    for lengths in ((), PIECE_LENGTHS):
        if keys := common_terms(texts, np.bincount(codes), lengths, max(min_frequency, 2), random):
            counts = sparse.vstack(list(_occurrences(Terms(lengths, keys), texts)), "csr")[codes]
            weighting = TfidfTransformer().fit(counts)
            matrices.append(weighting.transform(counts, copy=False))
            found.append(Terms(lengths, keys, weighting.idf_.astype(float)))
    if not found:
        return None
    return SparseColumn(
        column, sparse.csr_array(sparse.hstack(matrices, "csr")), TEXT_PENALTY * len(found), (), (*found,)
    )


def common_terms(
    texts: list[str], rows: Array, lengths: tuple[int, ...], fewest: int, random: np.random.Generator
) -> tuple[str, ...]:
    """Those that come in the most rows, and in at least `fewest`. `rows` counts each text's."""
    order = random.permutation(len(texts))
    reach = np.cumsum([len(texts[k]) for k in order.tolist()])
    order = order[: 1 + np.searchsorted(reach, SAMPLE_CHARACTERS * (1 if lengths else 10))]
    sample = [texts[k] for k in order.tolist()]
    owners, keys = cut(sample, lengths)
    codes, distinct = pd.factorize(keys)
    owner, code = np.divmod(pd.unique(owners * len(distinct) + codes), len(distinct) or 1)
    counts = np.bincount(code, rows[order][owner], len(distinct))
    chosen = distinct[np.argsort(-counts, kind="stable")[: min(MOST_TERMS, (counts >= fewest).sum())]]
    if not lengths:
        return tuple(word.decode() for word in chosen if len(word) <= LONGEST_WORD)
    whole, pieces = lowered("".join(sample)).decode(), []
    for length in lengths:  # back from the keys to the characters
        starts = np.flatnonzero(
            pd.Index(chosen).get_indexer(keys := piece_keys(characters(whole), length)) >= 0
        )
        starts = starts[~pd.Index(keys[starts]).duplicated()]
        pieces += [whole[start : start + length] for start in starts.tolist()]
    # A file's line ends are read as \n, but a saved graph gets them as they were written.
    return tuple(piece for piece in pieces if "\n" not in piece and "\r" not in piece)


def _occurrences(terms: Terms, texts: list[str]) -> Iterator[sparse.csr_array]:
    for start in range(0, len(texts), CHUNK_TEXTS):
        positions, starts = terms.found_in(texts[start : start + CHUNK_TEXTS])
        entries = np.ones(len(positions), np.float32), positions.astype(np.int32), starts.astype(np.int32)
        yield sparse.csr_array(entries, shape=(len(starts) - 1, len(terms.keys)))


def ridge_by_fold(X: sparse.csr_array, Y: Array, penalty: Array, weights: Array) -> Array:
    """The coefficients (columns, folds, outputs), for each fold's `weights` of the rows (rows, folds).

    Conjugate gradients solve all the systems (XᵀDX + penalty) w = XᵀDy in the same passes over X.
    """
    D, penalty = weights[:, :, None].astype(np.float32), penalty[:, None, None].astype(np.float32)

    def times(matrix: sparse.csr_array, values: Array) -> Array:
        return np.asarray(matrix @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])

    diagonal = times(X.power(2).T, D) + penalty
    residual = times(X.T, D * Y[:, None].astype(np.float32))
    w, direction = np.zeros_like(residual), residual / diagonal
    size = first = (residual * direction).sum(axis=0)
    for _ in range(STEPS):
        image = times(X.T, D * times(X, direction)) + penalty * direction
        step = size / ((direction * image).sum(axis=0) + 1e-30)
        w, residual = w + step * direction, residual - step * image
        size, before = (residual**2 / diagonal).sum(axis=0), size
        if (size <= TOLERANCE**2 * first).all():
            break
        direction = residual / diagonal + size / (before + 1e-30) * direction
    return w


def fit_target_encodings(
    blocks: list[SparseColumn],
    residual: Array,
    folds: Array,
    weight: Array | None,
    random: np.random.Generator,
) -> tuple[list[Lookup], list[Text], list[Array]]:
    """The lookups and the texts, and for each in that order its out-of-fold inputs for the training rows."""
    blocks = sorted(blocks, key=lambda block: bool(block.terms))
    fitted = folds[:, None] != np.arange(folds.max() + 1)
    sizes = [block.matrix.shape[1] for block in blocks]
    coefficients = ridge_by_fold(
        sparse.hstack([block.matrix for block in blocks], "csr"),
        residual,
        np.repeat([block.penalty for block in blocks], sizes),
        fitted * (1 if weight is None else weight[:, None]),
    )
    count = residual.shape[1]
    names = tuple(f"effect {k}" for k in range(1, count + 1)) if count > 1 else ("effect",)
    lookups, texts, inputs = [], [], []
    for block, own in zip(blocks, np.split(coefficients, np.cumsum(sizes)[:-1]), strict=True):
        if not block.terms:  # the members should know how many rows stand behind an effect
            own = np.dstack([own, np.log1p(block.matrix.T @ fitted.astype(np.float32))])
        values, table = np.zeros((len(folds), own.shape[2])), own.mean(axis=1, dtype=float)
        for k in range(fitted.shape[1]):
            values[folds == k] = block.matrix[folds == k] @ own[:, k]
        if block.terms:
            topics = _topics(block.matrix, random)
            values = np.hstack([values, block.matrix @ topics])
            outputs = *names, *(f"topic {k}" for k in range(1, topics.shape[1] + 1))
            texts.append(Text(block.column, outputs, tuple(_filled(block.terms, np.hstack([table, topics])))))
        else:
            table = np.pad(table, ((1, 0), (0, 0)))
            lookups.append(Lookup(block.column, block.keys, (*names, "frequency"), table))
        inputs.append(values)
    return lookups, texts, inputs


def _topics(matrix: sparse.csr_array, random: np.random.Generator) -> Array:
    """The directions in which the texts differ most, whatever the target."""
    sample = matrix[random.permutation(matrix.shape[0])[:TOPIC_ROWS]]
    count = min(TOPICS, max(matrix.shape[0] // 100, 1), *sample.shape)
    return np.asarray(randomized_svd(sample, count, n_iter=2, random_state=int(random.integers(2**31)))[2].T)


def _filled(found: tuple[Terms, ...], table: Array) -> Iterator[Terms]:
    tables = np.split(table, np.cumsum([len(terms.keys) for terms in found])[:-1])
    for terms, own in zip(found, tables, strict=True):
        idf = terms.table[:, None]
        yield Terms(terms.lengths, terms.keys, idf * np.hstack([own, idf]))
