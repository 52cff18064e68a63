"""Numbers as people write them: 1.234,5 or $1,234.50 or (12) or 8GB or 1.2M or 4120 e."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Floats = NDArray[np.float64]

SCALES = ("%", "k", "m", "b", "mn", "bn")  # without such a unit, the same digits mean another amount
LETTER = "[a-zß-ӿ]"  # Latin, Greek and Cyrillic; \pL takes far longer to compile
CURRENCY = r"(?:[a-z]{0,2}\p{Sc}|usd|eur|gbp|chf|jpy|inr|cad|aud|rs\.?|s?fr\.?)"
PARTS = (
    rf"^(?P<open>\()?(?P<sign>[+-])? ?(?P<currency>{CURRENCY})? ?(?P<inner>[(+-])?"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)(?P<exponent>e[+-]?\d+)?(?P<after>[)-])?"
    rf" ?(?P<unit>\p{{Sc}}|%|°?{LETTER}+[23]?(?:/{LETTER}+[23]?)?|°)?(?P<close>\))?$"
)
SPACES = r"\s\s+|\t"
POWERS = {"k|thousand": 3, r"m|mn|mm|mio\.?|million": 6, r"b|bn|mrd\.?|billion": 9, "t|tn|trillion": 12}
# Signs, something short in brackets, or the letters of statistical offices: e is estimated, p provisional.
FLAG = r"([\d%])(?: ?[*#†‡§]+| ?\[\w{1,4}\]| ?\([a-z\d]\)| [bcdefnprsuz]{1,3})+$"


class Numbers(NamedTuple):
    """Each word read in both conventions, with NaN where that is impossible. `1,234` fits both."""

    point: Floats
    comma: Floats
    units: pa.Array


def read_numbers(words: pa.Array) -> Numbers:
    """Read stripped, lower-case words."""
    if pc.all(pc.ascii_is_decimal(words)).as_py():
        return Numbers(whole := floats(words), whole, pa.repeat("", len(words)))
    words = rewritten(words, {"[−–]": "-", "’": "'", SPACES: " "})
    if matches(words, r"\D-($|\D)|^- *[^\d.,]").any():  # dashes for zeros: 12.- and an accountant's $ -
        words = rewritten(words, {r"(\d[.,])--?": r"\100", rf"^({CURRENCY}) *-$|^- *({CURRENCY})$": r"\10\2"})
    opening, sign, currency, inner, digits, exponent, after, unit, closing = extracted(words, PARTS)
    signs = _joined(opening, sign, inner, after, closing)
    units = pc.replace_substring_regex(_joined(currency, unit), r"^([a-z]{2,})s$", r"\1")  # 1 year, 2 years
    factor = np.select([among(signs, ["", "+"]), among(signs, ["-", "()"])], [1.0, -1.0], np.nan)
    factor[among(units, ["st", "nd", "rd", "th", "am", "pm"])] = np.nan
    exponent = pc.if_else(pc.and_(pc.equal(units, "%"), pc.equal(exponent, "")), "e-2", exponent)
    point, comma = (factor * _magnitudes(digits, exponent, *marks) for marks in (".,", ",."))
    return Numbers(point, comma, units)


def read_scaled(words: pa.Array) -> Numbers:
    powers = {rf"(\d) ?(?:{names})( ?\p{{Sc}}|\))?$": rf"\1e{power}\2" for names, power in POWERS.items()}
    return read_numbers(rewritten(words, powers))


def read_flagged(words: pa.Array) -> Numbers:
    return read_numbers(rewritten(words, {SPACES: " ", FLAG: r"\1"}))


def fits_unit(numbers: Numbers, unit: str) -> NDArray[np.bool_]:
    """A number may leave out its column's unit, and money may add its sign. No other unit fits."""
    if not unit:
        return matches(numbers.units, f"^{CURRENCY}?$")
    bare = among(numbers.units, [""])
    return among(numbers.units, [unit]) | (bare & (numbers.point == 0) if unit in SCALES else bare)


def are_whole(values: Floats) -> bool:
    return not any((x > np.floor(x)).any() for x in (values[:100], values))  # the first few mostly settle it


def rewritten(words: pa.Array, replacements: dict[str, str]) -> pa.Array:
    for pattern, replacement in replacements.items():
        if matches(words, pattern).any():  # searching is far quicker than replacing nothing
            words = pc.replace_substring_regex(words, pattern, replacement)
    return words


def extracted(words: pa.Array, pattern: str) -> list[pa.Array]:
    """Each named group of the pattern. It is empty where a word does not match."""
    return [group.fill_null("") for group in pc.extract_regex(words, pattern).flatten()]


def among(words: pa.Array, choices: list[str]) -> NDArray[np.bool_]:
    return np.asarray(pc.is_in(words, pa.array(choices, pa.string())))


def matches(words: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(words, pattern).fill_null(False))


def floats(cells: pa.Array) -> Floats:
    numbers = pc.cast(cells, pa.float64(), safe=False)
    if getattr(numbers, "num_chunks", 1) < 2:
        return np.asarray(numbers)
    # Arrow reuses the memory that the text has left, where NumPy would ask the system for more.
    room = np.frombuffer(pa.allocate_buffer(8 * len(numbers)), np.float64)
    return np.concatenate([np.asarray(chunk) for chunk in numbers.chunks], out=room)


def _magnitudes(digits: pa.Array, exponent: pa.Array, decimal: str, thousands: str) -> Floats:
    groups = [rf"[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+" for mark in (thousands, " ", "'")]
    lakhs = rf"[1-9]\d?(?:[{thousands}]\d\d)+,\d{{3}}" if thousands == "," else r"\d+"
    valid = pc.match_substring_regex(digits, rf"^(?:\d*|{'|'.join(groups)}|{lakhs})(?:[{decimal}]\d*)?$")
    valid = pc.and_(valid, pc.not_equal(digits, ""))
    for mark, replacement in ((thousands, ""), (" ", ""), ("'", ""), (decimal, ".")):
        digits = pc.replace_substring(digits, mark, replacement)
    return floats(pc.if_else(valid, _joined(digits, exponent), None))


def _joined(*parts: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")
