"""Find subjects inside the rows' names, such as `S07` in `rec_S07_3.wav`."""

import re
from collections.abc import Iterable
from itertools import accumulate

import numpy as np
import pandas as pd

from keras_dnn.tables.identifiers import MOSTLY_UNIQUE
from keras_dnn.tabular.model_selection.split_detection.evidence import Evidence, SplitCandidate
from keras_dnn.tabular.model_selection.split_detection.subjects import (
    CONSTANT,
    CONTIGUOUS_VARIATION,
    could_be_subjects,
    is_identifier,
    size_variation,
)
from keras_dnn.tabular.model_selection.split_detection.variable import SMALL_SAMPLE, Variable, agreement
from scratch_ref.notation import Array

FIELD = re.compile(r"\d+|[^\W\d_]+")
CODE = r"\S*\d\S*"  # has a digit and no space, unlike a person's name or a product's title
MAX_FIELDS = 16  # A code with more is a hash. Allowing more would cost time.


def find_subjects_in_names(evidence: Evidence) -> SplitCandidate | None:
    """Find a part of the rows' names that marks subjects, and on which the target depends.

    Of several, the shortest start of the names wins: a speaker, and not each of her sessions.
    """
    for names in evidence.variables:
        starts, fields = name_parts(names)
        for part in starts + fields:
            if _are_subjects(part, evidence.others(names), evidence.target):
                return SplitCandidate(
                    part, f"a part of it names {part.count:,} subjects, with several rows each"
                )
    return None


def name_parts(names: Variable) -> tuple[list[Variable], list[Variable]]:
    """Split codes such as `rec_S07_3` into fields. Return the prefixes and the later fields that repeat.

    Each part is numbered in the order of its text, so that a counter can be told from an identifier.
    """
    if not _are_compound_codes(names):
        return [], []
    text = pd.DataFrame(FIELD.findall(str(label))[:MAX_FIELDS] for label in names.labels).fillna("")
    fields = [pd.factorize(text[i].str.zfill(20), sort=True)[0] for i in text]  # zeros sort 9 before 10
    starts = accumulate(fields, lambda start, field: pd.factorize(start * len(field) + field, sort=True)[0])
    positions = np.nan_to_num(names.values, nan=-1).astype(int)  # a missing name picks the NaN at the end

    def repeating(parts: Iterable[Array]) -> list[Variable]:
        found = (Variable(names.name, "numeric", np.append(codes, np.nan)[positions]) for codes in parts)
        return [part for part in found if 2 < part.count <= MOSTLY_UNIQUE * names.count]

    return repeating(starts), repeating(fields[1:])


def _are_compound_codes(names: Variable) -> bool:
    """Tell whether each row has a code of its own, in which several fields vary."""
    if not len(names.labels) or names.count <= MOSTLY_UNIQUE * names.rows:
        return False
    sample = pd.Series(names.labels[:: 1 + len(names.labels) // SMALL_SAMPLE]).astype(str)
    if sample.str.fullmatch(CODE).mean() < MOSTLY_UNIQUE:
        return False
    fields = pd.DataFrame(map(FIELD.findall, sample))
    return fields.shape[1] <= MAX_FIELDS and (fields.nunique() > 1).sum() > 1


def _are_subjects(part: Variable, others: list[Variable], target: Array) -> bool:
    """Tell whether a part of the names marks subjects. Being in the names stands in for a layout."""
    if not could_be_subjects(part) or size_variation(part) >= CONTIGUOUS_VARIATION:
        return False
    # A part that has a column of its own, such as a region, has been judged already.
    has_column = any(other.count == part.count and agreement(other, part) > CONSTANT for other in others)
    # In `apple_17.jpg` it is the class, and no split may hold out a whole class.
    is_class = np.bincount(part.codes, target[:, 0]).max() > CONSTANT * target[:, 0].sum()
    return not (has_column or is_class) and is_identifier(part, Evidence(others, target))
