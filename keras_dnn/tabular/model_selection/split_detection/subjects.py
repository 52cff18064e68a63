"""Find the column that names the customers, patients or machines, if each has several rows."""

from functools import cache
from itertools import chain

from keras_dnn.tabular.model_selection.split_detection.evidence import (
    CLEAR,
    LIKELY,
    Evidence,
    SplitCandidate,
    effect,
    is_rough,
)
from keras_dnn.tabular.model_selection.split_detection.variable import (
    Variable,
    constancy,
    form_a_key,
    is_grid,
    run_one_way,
)

FEWEST_SUBJECTS = 8
CROSSING_LEVELS = 30
SPARSE = 0.1  # the share of their range that numbers fill, below which they are hardly serial
LONGEST_CYCLE = 31  # hours and days come round as evenly as subjects do


def find_subjects(evidence: Evidence) -> SplitCandidate | None:
    """Of several such columns, as of pupils and their schools, the one with the most values."""
    names_something = cache(lambda one: is_identifier(one, evidence))
    candidates = [one for one in evidence.variables if repeats(one)]
    # A town's population may name it as well, or a stretch of its years, but the model should keep that.
    candidates.sort(
        key=lambda one: (not has_visits(one, evidence, 0.8), -one.count, one.fill < SPARSE, one.kind)
    )
    for one in candidates:
        others = evidence.others(one)
        if not (reason := why_subjects(one, others)) or not names_something(one):
            continue
        if has_visits(one, evidence, 0.5) or not any(
            cross(one, o) and names_something(o) for o in candidates
        ):
            return SplitCandidate(one, f"it names {one.count:,} subjects, and {reason}")
    return None


def repeats(one: Variable) -> bool:
    """It has enough values to be subjects, and several rows for them."""
    if one.kind == "date" or not one.is_whole or one.count < FEWEST_SUBJECTS:
        return False
    if one.sizes.max() > one.rows / 4 or one.sizes[one.sizes > 1].sum() < 0.4 * one.rows:
        return False
    are_months, are_years = one.count <= 12, one.is_calendar and one.count < 150
    are_too_few = one.kind == "numeric" and one.count**2 < one.rows / 4  # a wide table has hundreds such
    return one.is_contiguous or not (are_months or are_years or are_too_few)


def why_subjects(one: Variable, others: list[Variable]) -> str | None:
    """What in the layout speaks for subjects, and not for a category such as the product sold."""
    unevenness = one.sizes.std() / one.sizes.mean()
    fixed = next((other for other in others if constancy(other, within=one) > 0.97), None)
    if not one.has_many_values:  # a few subjects with many rows each look much like a category
        if not one.is_contiguous or unevenness >= 0.6:
            return None
        if run := next((o for o in others if one.is_balanced and runs_through(one, o)), None):
            return f"each runs through {run.name!r}"
        return "the rows of each stand together" if fixed else None
    if visit := next((o for o in sorted(others, key=lambda o: o.count) if form_a_key(one, o)), None):
        return f"each has one row for each {' and '.join(map(repr, (visit.name, *visit.parts)))}"
    are_small = one.count**2 > 10 * one.rows
    if fixed and (one.is_contiguous or (are_small and unevenness < 1)):
        return f"each keeps its {fixed.name!r} from row to row"
    if one.is_contiguous and (are_small or unevenness < 1.2):
        return "the rows of each stand together"
    if one.is_balanced and one.sizes.min() > 1 and one.count > LONGEST_CYCLE:
        return "each has about as many rows"
    for other in others if are_small and unevenness < 1 else ():
        if other.kind == "numeric" and effect(one.codes, other.ranks, one.kind == "numeric").share > 0.6:
            return f"the rows of each are alike in {other.name!r}"
    return None


def runs_through(one: Variable, other: Variable) -> bool:
    """Each subject's rows go through the same range of `other`, in order, as through times or doses."""
    if other.kind == "categorical" or other.is_contiguous or not 4 <= other.count < other.rows / 2:
        return False
    earlier, later = other.values[one.neighbours]
    return run_one_way(later - earlier, 1 / 20) and effect(one.codes, other.ranks).share < 0.1


def is_identifier(one: Variable, evidence: Evidence) -> bool:
    """The target goes with its values, and they are names rather than measurements."""
    others = evidence.others(one)
    # Few columns are laid out so, which gives luck few chances, and then less proof will do.
    laid_out = one.is_contiguous or any(form_a_key(one, other) for other in others)
    bar = LIKELY if laid_out else CLEAR
    if not any(effect(one.codes, Y).certainty >= bar for Y in evidence.targets(one, beside_mirrors=True)):
        return False
    if one.kind == "categorical":
        return True
    if one.fill < 0.5 and any(rise_together(one, other) for other in others):
        return False
    # Serial numbers may be sorted by a trait. A day of the year is rough too, but only beside its month.
    targets = evidence.targets(one, beside_mirrors=one.is_contiguous)
    features = (other.ranks for other in others if one.fill > SPARSE)
    return any(is_rough(one, Y, bar, 0.33 if laid_out else 0.6) for Y in chain(targets, features))


def rise_together(one: Variable, other: Variable) -> bool:
    """As two measurements do, such as a weight and a length. A name goes with no other number so."""
    if other.kind != "numeric" or other.is_calendar or other.in_order or constancy(other, within=one) > 0.7:
        return False
    return effect(one.bins, other.ranks).share > 0.7


def has_visits(one: Variable, evidence: Evidence, attendance: float) -> bool:
    """The subjects are followed through a few occasions, whomever else they meet there."""
    occasions = (other for other in evidence.variables if other.count < min(CROSSING_LEVELS, one.count))
    return any(is_grid(one, other, attendance) and form_a_key(one, other) for other in occasions)


def cross(one: Variable, other: Variable) -> bool:
    """As raters and items do: each meets some of the other's many values. Then neither is a subject."""
    nested = max(constancy(other, within=one), constancy(one, within=other)) > 0.7
    if nested or other.is_calendar or other.count < CROSSING_LEVELS or is_grid(one, other):
        return False
    return other.has_many_values or form_a_key(one, other)
