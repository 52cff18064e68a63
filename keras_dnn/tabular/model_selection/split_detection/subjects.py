"""Find the subject column: the one that names the customers, patients or machines that have several rows."""

from functools import cache
from itertools import chain

from keras_dnn.tabular.model_selection.split_detection.evidence import (
    CLEAR_Z,
    Evidence,
    SplitCandidate,
    anova,
    is_rough,
)
from keras_dnn.tabular.model_selection.split_detection.variable import (
    Variable,
    agreement,
    form_a_key,
    is_grid,
    is_monotonic,
)

# Looser limits find more real subjects. They also take more categories for subjects, which the model then
# cannot use, and which make the score too pessimistic.
FEWEST_SUBJECTS = 8
MONTHS = 12  # Up to this many values could be months, so they are subjects only if their rows are contiguous.
LONGEST_CYCLE = 31  # Up to this many values could be hours or days, which are as balanced as subjects.
LARGEST_SUBJECT = 0.25  # as a share of the rows
REPEATED_ROWS = 0.4  # the least share of the rows whose subject has another row
SMALL_SUBJECTS = 10  # Subjects are small if there are this many times more of them than each has rows.

# The most that subjects may differ in size, as the coefficient of variation of their numbers of rows.
FEW_SUBJECTS_VARIATION = 0.6
SMALL_SUBJECTS_VARIATION = 1.0
CONTIGUOUS_VARIATION = 1.2

# How constant another column is within a subject.
CONSTANT = 0.97  # Cohen's kappa of a trait, such as a patient's sex
MOSTLY_CONSTANT = 0.7  # Cohen's kappa of nested columns, such as pupils and schools
SIMILAR = 0.6  # the share of a measurement's variance that lies between subjects

FEWEST_STEPS = 4  # in a sequence of times or doses
SEQUENCE_REVERSALS = 1 / 20  # the share of its steps that may go back
MANY_LEVELS = 30  # A column with fewer may number visits. One with more may be a crossed factor.
FULL_ATTENDANCE = 0.8  # A candidate whose subjects attend this share of the visits is preferred.
PARTIAL_ATTENDANCE = 0.5  # With this share, they count as subjects even if another factor is crossed.

# To tell a number that is a name from a measurement.
DENSE = 0.5  # Numbers that fill so much of their range may be serial numbers, whatever they go with.
SPARSE = 0.1  # Numbers that fill less of it are hardly serial.
CORRELATED = 0.7  # the share of one measurement's variance that the deciles of another explain
ROUGH_SHARE = 0.6  # the share of an identifier's effect that must lie in jumps between neighbouring numbers
# Few columns are contiguous or part of a key. That gives luck few chances, so less evidence will do.
LAID_OUT_Z = 2.0
LAID_OUT_ROUGH_SHARE = 0.33


def find_subject_column(evidence: Evidence) -> SplitCandidate | None:
    """Find a column of names that is laid out as repeated measures, and on which the target depends.

    Of several, such as pupils and their schools, one with regular visits wins, and then the finest.
    """
    is_name = cache(lambda column: is_identifier(column, evidence))
    candidates = list(filter(could_be_subjects, evidence.variables))
    # "categorical" sorts before "numeric": a town's name wins over its population, which the model needs.
    candidates.sort(key=lambda c: (not has_visits(c, evidence, FULL_ATTENDANCE), -c.count, c.kind))
    for subject in candidates:
        find_layout = many_subjects_layout if subject.has_many_values else few_subjects_layout
        layout = find_layout(subject, evidence.others(subject))
        if not layout or not is_name(subject):
            continue
        is_crossed = not has_visits(subject, evidence, PARTIAL_ATTENDANCE) and any(
            are_crossed(subject, other) and is_name(other) for other in candidates
        )
        if not is_crossed:
            return SplitCandidate(subject, f"it names {subject.count:,} subjects, and {layout}")
    return None


def could_be_subjects(column: Variable) -> bool:
    """Tell whether a column has enough values to be subjects, and several rows for many of them."""
    if column.kind == "date" or not column.is_whole or column.count < FEWEST_SUBJECTS:
        return False
    if column.sizes.max() > LARGEST_SUBJECT * column.rows:
        return False
    if column.sizes[column.sizes > 1].sum() < REPEATED_ROWS * column.rows:
        return False
    return column.count > MONTHS or column.is_contiguous


def few_subjects_layout(subject: Variable, others: list[Variable]) -> str | None:
    """Say what marks a few values with many rows each as subjects, as against regions, or return None."""
    if not subject.is_contiguous or size_variation(subject) >= FEW_SUBJECTS_VARIATION:
        return None
    for other in others:
        if subject.is_balanced and runs_through(subject, other):
            return f"each runs through the values of {other.name!r}"
    if find_trait(subject, others):
        return "the rows of each stand together"
    return None


def many_subjects_layout(subject: Variable, others: list[Variable]) -> str | None:
    """Say what marks many values with a few rows each as subjects, as against products, or return None."""
    for visit in sorted(others, key=lambda other: other.count):
        if form_a_key(subject, visit):
            return f"each has one row for each {' and '.join(map(repr, (visit.name, *visit.parts)))}"

    variation = size_variation(subject)
    are_small = subject.count**2 > SMALL_SUBJECTS * subject.rows
    are_small_and_even = are_small and variation < SMALL_SUBJECTS_VARIATION
    trait = find_trait(subject, others)
    if trait and (subject.is_contiguous or are_small_and_even):
        return f"each keeps its {trait.name!r} from row to row"
    if subject.is_contiguous and (are_small or variation < CONTIGUOUS_VARIATION):
        return "the rows of each stand together"
    if subject.is_balanced and subject.sizes.min() > 1 and subject.count > LONGEST_CYCLE:
        return "all have about the same number of rows"
    if are_small_and_even:
        # If the column holds numbers, a measurement that rises smoothly with them does not count.
        rough = subject.kind == "numeric"
        for other in others:
            if other.kind == "numeric" and anova(subject.codes, other.ranks, rough).share > SIMILAR:
                return f"the rows of each have similar values of {other.name!r}"
    return None


def size_variation(subject: Variable) -> float:
    """Compute the coefficient of variation of the subjects' numbers of rows."""
    return float(subject.sizes.std() / subject.sizes.mean())


def find_trait(subject: Variable, others: list[Variable]) -> Variable | None:
    """Find a column that is constant within each subject."""
    return next((other for other in others if agreement(other, within=subject) > CONSTANT), None)


def runs_through(subject: Variable, other: Variable) -> bool:
    """Tell whether each subject's rows go through the values of `other` in order, like times or doses."""
    if other.kind == "categorical" or other.is_contiguous or not FEWEST_STEPS <= other.count < other.rows / 2:
        return False
    earlier, later = other.values[subject.successive_rows]
    return is_monotonic(later - earlier, SEQUENCE_REVERSALS)


def is_identifier(column: Variable, evidence: Evidence) -> bool:
    """Tell whether the target differs between the column's values, and those are names, not measurements."""
    others = evidence.others(column)
    is_laid_out = column.is_contiguous or any(form_a_key(column, other) for other in others)
    z = LAID_OUT_Z if is_laid_out else CLEAR_Z
    if not any(anova(column.codes, Y).z_score >= z for Y in evidence.targets(column, without_nested=True)):
        return False
    if column.kind == "categorical":
        return True
    if column.density < DENSE and any(are_correlated_measurements(column, other) for other in others):
        return False

    # A number is a name if the target or a feature jumps from each value to the next. A trait that serial
    # numbers are sorted by may hide the jumps, so nested columns are taken out. That is safe only for
    # contiguous rows: a day of the year jumps too, once its month is taken out.
    responses = evidence.targets(column, without_nested=column.is_contiguous)
    if column.density > SPARSE:
        responses = chain(responses, (other.ranks for other in others))
    share = LAID_OUT_ROUGH_SHARE if is_laid_out else ROUGH_SHARE
    return any(is_rough(column, Y, z, share) for Y in responses)


def are_correlated_measurements(column: Variable, other: Variable) -> bool:
    """Tell whether two columns are correlated as a weight and a length are, which an identifier never is."""
    if other.kind != "numeric" or other.is_calendar or other.in_order:
        return False
    if agreement(other, within=column) > MOSTLY_CONSTANT:
        return False
    return anova(column.bins, other.ranks).share > CORRELATED


def has_visits(subject: Variable, evidence: Evidence, attendance: float) -> bool:
    """Tell whether some column numbers a few visits, with one row for each that a subject attended."""
    visits = (other for other in evidence.variables if other.count < min(MANY_LEVELS, subject.count))
    return any(is_grid(subject, visit, attendance) and form_a_key(subject, visit) for visit in visits)


def are_crossed(column: Variable, other: Variable) -> bool:
    """Tell whether two columns are partly crossed factors, like raters and items, and so not subjects."""
    if other.is_calendar or other.count < MANY_LEVELS or is_grid(column, other):
        return False
    are_nested = max(agreement(other, within=column), agreement(column, within=other)) > MOSTLY_CONSTANT
    return not are_nested and (other.has_many_values or form_a_key(column, other))
