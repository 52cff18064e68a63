"""What training decides about a column, and prediction repeats."""

from dataclasses import dataclass

from keras_dnn.errors import InputError

KINDS = ("numeric", "categorical", "date", "text", "ignored")
AS_ASKED = "as asked"  # the reason for whatever the user has set


@dataclass(frozen=True)
class Column:
    """How to read one column. Training infers it, the model file saves it, and prediction follows it.

    Attributes
    ----------
    name : str
        The column's name, made unique.
    kind : {"numeric", "categorical", "date", "text", "ignored"}
        What it holds.
    reason : str
        Why it has that kind, such as "12 levels". The other fields say how its cells are written.

    Examples
    --------
    >>> column = keras_dnn.read_table("data/diabetes.csv").columns[1]
    >>> column.name, column.kind, column.reason
    ('Age', 'numeric', 'numbers')
    """

    name: str
    kind: str
    reason: str = ""
    missing: tuple[str, ...] = ()  # values that count as missing here, besides the usual spellings
    strays: tuple[int, ...] = ()  # the checksum of each word that training met among numbers or dates
    exact_spelling: bool = False  # `Aa` and `aa` are two levels
    boolean: bool = False  # yes, true and 1 are the same value
    unit: str = ""  # the numbers' unit: "$", "%", "kg"
    decimal: str = ""  # the decimal mark, where the numbers showed it
    grouped: bool = False  # the numbers had thousands marks
    separator: str = ""  # the training file's field separator, as a sign of its locale
    date_format: str = ""  # such as "d/m/y", where day or month came first
    last_year: int | None = None  # the latest year that two digits can stand for; None for 2068
    utc_offsets: tuple[int, ...] | None = None  # those seen in training, in seconds; None if unknown
    digits: int = 0  # the common length of codes with leading zeros
    labels: tuple[str, ...] = ()  # of a target: its classes, in order and as they were spelled
    period: int = 0  # the length of the numbers' cycle: 86,400 seconds for a time of day
    format: str = ""  # its entry in FORMATS; blank for the plain number or date
    caption: str = ""  # its cell in the row of units under the header

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise InputError(
                f"The kind of {self.name!r} must be one of {', '.join(KINDS)}; got {self.kind!r}."
            )
        if self.decimal not in ("", ".", ",") or not 0 <= self.digits < 100 or self.period < 0:
            raise InputError(f"Column {self.name!r} has an impossible number format.")
