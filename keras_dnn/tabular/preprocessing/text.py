"""Fit the features of a text column: its vocabulary, its TF-IDF matrix, and its latent topics."""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.utils.extmath import randomized_svd

from keras_dnn.tabular.preprocessing.lookups import Terms, ascii_lower, code_points, ngram_hashes, tokenize
from scratch_ref.notation import Array

MOST_TERMS = 30_000  # in one vocabulary. More catch rarer terms, and enlarge the model file.
LONGEST_WORD = 40  # in bytes. Longer ones are links and codes.
# A vocabulary is chosen from a sample of this many characters, which bounds time and memory.
WORD_SAMPLE = 30_000_000
NGRAM_SAMPLE = 3_000_000
MOST_TOPICS = 16  # each is one more input of the members
ROWS_PER_TOPIC = 100  # so that a small table gets fewer, and overfits less
TOPIC_SAMPLE = 5000  # rows


def choose_vocabulary(
    texts: list[str], row_counts: Array, lengths: tuple[int, ...], min_rows: int, random: np.random.Generator
) -> tuple[str, ...]:
    """Choose the words, or the n-grams of these `lengths`, that occur in the most rows.

    `texts` are distinct, and `row_counts` says how many rows hold each. A term needs at least `min_rows`.
    """
    order = random.permutation(len(texts))
    characters_so_far = np.cumsum([len(texts[k]) for k in order.tolist()])
    order = order[: 1 + np.searchsorted(characters_so_far, NGRAM_SAMPLE if lengths else WORD_SAMPLE)]
    sample = [texts[k] for k in order.tolist()]

    text_of_token, tokens = tokenize(sample, lengths)
    term_of_token, terms = pd.factorize(tokens)
    # One integer stands for each pair of a text and a term, so that a term counts once in a text.
    pairs = pd.unique(text_of_token * len(terms) + term_of_token)
    text, term = np.divmod(pairs, len(terms) or 1)
    frequency = np.bincount(term, row_counts[order][text], len(terms))
    size = min(MOST_TERMS, (frequency >= min_rows).sum())
    chosen = terms[np.argsort(-frequency, kind="stable")[:size]]
    if lengths:
        return _spell_out(pd.Index(chosen), "".join(sample), lengths)
    return tuple(word.decode() for word in chosen if len(word) <= LONGEST_WORD)


def _spell_out(chosen: pd.Index, text: str, lengths: tuple[int, ...]) -> tuple[str, ...]:
    """Turn hashes back into n-grams, by finding where each first occurs in the text."""
    text = ascii_lower(text).decode()
    ngrams = []
    for length in lengths:
        hashes = ngram_hashes(code_points(text), length)
        starts = np.flatnonzero(chosen.get_indexer(hashes) >= 0)
        starts = starts[~pd.Index(hashes[starts]).duplicated()]
        ngrams += [text[start : start + length] for start in starts.tolist()]
    # A file's line ends are read as \n, but a saved graph gets them as they were written.
    return tuple(ngram for ngram in ngrams if "\n" not in ngram and "\r" not in ngram)


def fit_tfidf(terms: Terms, texts: list[str], codes: Array) -> tuple[sparse.csr_array, Array]:
    """Compute the TF-IDF matrix of the rows `texts[codes]`, and each term's inverse document frequency."""
    chunks = []
    for positions, starts in terms.occurrences(texts):
        entries = np.ones(len(positions), np.float32), positions.astype(np.int32), starts.astype(np.int32)
        chunks.append(sparse.csr_array(entries, shape=(len(starts) - 1, len(terms.keys))))
    counts = sparse.vstack(chunks, "csr")[codes]
    tfidf = TfidfTransformer().fit(counts)
    return tfidf.transform(counts, copy=False), tfidf.idf_.astype(float)


def latent_topics(tfidf: sparse.csr_array, random: np.random.Generator) -> Array:
    """Find the directions, (terms, topics), in which the texts differ most: latent semantic analysis."""
    rows = tfidf.shape[0]
    sample = tfidf[random.permutation(rows)[:TOPIC_SAMPLE]]
    count = min(MOST_TOPICS, max(rows // ROWS_PER_TOPIC, 1), *sample.shape)
    _, _, directions = randomized_svd(sample, count, n_iter=2, random_state=int(random.integers(2**31)))
    return directions.T
