"""Reading a trace from a CSV file or from Slurm's accounting."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from itertools import islice

from quotagate.common.errors import InputError, did_you_mean, quoted, within
from quotagate.common.names import usable_name
from quotagate.files.documents import Warn, origin_of, read_text
from quotagate.files.formats import NOT_TRACES, naming
from quotagate.simulation.trace import sacct
from quotagate.simulation.trace.cells import Cells
from quotagate.simulation.trace.columns import REQUIRED, Columns, Vocabulary, missing_columns
from quotagate.simulation.trace.gangs import warn_of_reused_names
from quotagate.simulation.trace.rows import MAX_ROWS, Row, Trace, check_length

MAX_COLUMNS = 200

_DELIMITERS = ",;\t|"
_MOST_LINES_ABOVE_HEADER = 50
_SNIFFED_LENGTH = 1000
# The years 2010 to 2050, as a spreadsheet counts days.
_DAY_NUMBERS = (40_179, 54_789)
_FILLED_LINE = re.compile(r"^[^#\r\n].*\w", re.MULTILINE)


def read_trace(path: str, words: Vocabulary, warn: Warn) -> Trace:
    """Raises InputError."""
    origin = origin_of(path)
    with within(origin):
        return parse_trace(read_text(path), words, lambda said: warn(f"{origin}: {said}"))


def parse_trace(text: str, words: Vocabulary, warn: Warn) -> Trace:
    if not text.strip():
        raise InputError("it is empty")
    lines = io.StringIO(text, newline="")
    with naming(text, NOT_TRACES):
        above, delimiter, header = _find_header(lines, words)
    from_slurm = _is_from_slurm(words.renamed(header), words)
    with within(f"line {above}"):
        _check_header(header, words)
        cells = Cells(delimiter, words.decimal)
        reader = (sacct.Sacct if from_slurm else Columns)(header, words, cells, warn)
    if not from_slurm and text.count("\n") > MAX_ROWS:
        # Counting is quicker than reading. sacct's job steps are lines, but no rows.
        check_length(sum(1 for _ in _FILLED_LINE.finditer(text)) - 1)
    rows: list[Row] = []
    # sacct quotes nothing, so a quotation mark in a job's name is just that.
    quoting = not (from_slurm and delimiter == "|") or text.startswith('"')
    for number, record in _records(lines, delimiter, above, quoting=quoting):
        try:
            rows += reader.rows(number, record) if record != header else ()
        except InputError as error:
            raise InputError(f"line {number}: {error}") from None
        check_length(len(rows))
    reader.finish()
    if not rows or not reader.resources:
        raise InputError(f"it has no {'job that ran' if from_slurm else 'rows'} below its header")
    rows.sort(key=lambda row: row.submit)
    warn_of_reused_names(rows, warn)
    _warn_of_day_numbers(rows, warn)
    return Trace(_with_usable_quotas(rows, warn), tuple(reader.resources))


def _is_from_slurm(titles: list[str], words: Vocabulary) -> bool:
    """A file that has all our own columns may have kept some of Slurm's beside them."""
    is_ours = not missing_columns(titles) and bool(sacct.resource_columns(titles, words.resources))
    return not is_ours and not sacct.missing_fields(titles)


def _find_header(lines: Iterator[str], words: Vocabulary) -> tuple[int, str, list[str]]:
    """Its line, delimiter and titles. Whatever stands above it is passed over."""
    nearest: tuple[int, list[str]] = (1, [])
    fewest = len(REQUIRED)
    for number, line in enumerate(islice(lines, _MOST_LINES_ABOVE_HEADER), 1):
        delimiter = _delimiter_of(line)
        for _, header in _records(iter([line]), delimiter, number - 1, strict=False):
            titles = words.renamed(header)
            missing = missing_columns(titles)
            if not missing or not sacct.missing_fields(titles):
                return number, delimiter, header
            if len(missing) < fewest or sacct.is_sacct(titles):
                nearest, fewest = (number, header), len(missing)
        if not nearest[1] and sacct.is_sacct(line.split()):
            raise InputError(
                f"line {number}: this is sacct's table, which cuts long values short; "
                f"export with -P, as in `{sacct.COMMAND}`"
            )
    with within(f"line {nearest[0]}"):
        _check_header(nearest[1], words)
        raise InputError(_what_is_missing(words.renamed(nearest[1])))


def _delimiter_of(line: str) -> str:
    sniffer = csv.Sniffer()
    # A title may have a delimiter in it too, as "Cost, EUR" has.
    sniffer.preferred = sorted(_DELIMITERS, key=line.count, reverse=True)
    try:
        return sniffer.sniff(line[:_SNIFFED_LENGTH], _DELIMITERS).delimiter
    except csv.Error:
        return ","


def _what_is_missing(titles: list[str]) -> str:
    if sacct.is_sacct(titles):
        missing = ", ".join(sacct.missing_fields(titles))
        return f"the header lacks {missing}; export with `{sacct.COMMAND}`"
    lacking = missing_columns(titles)
    return (
        f"the header lacks {', '.join(lacking)}; a trace is CSV with the columns "
        f"{', '.join(REQUIRED)}, and one for each resource; "
        f"if yours have other names, give --column {lacking[0]}=TITLE for each"
    )


def _check_header(header: list[str], words: Vocabulary) -> None:
    if sum(map(bool, header)) > MAX_COLUMNS:
        raise InputError(f"it has more columns than the limit of {MAX_COLUMNS}")
    for title in words.titles.values():
        if title.lower() not in map(str.lower, header):
            hint = did_you_mean(title, header)
            raise InputError(f"--column: the header has no column {quoted(title)}{hint}")


def _records(
    lines: Iterator[str], delimiter: str, above: int, strict: bool = True, quoting: bool = True
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        lines,
        delimiter=delimiter,
        skipinitialspace=True,
        strict=strict,
        quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
    )
    number = above + 1
    try:
        for record in reader:
            stripped = [cell.strip() for cell in record]
            # A pod may be named #12, so only a line with no other cell is a comment.
            if any(stripped) and (any(stripped[1:]) or not stripped[0].startswith("#")):
                yield number, stripped
            number = above + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {number}: {error}; is a quotation mark left open?") from None


def _warn_of_day_numbers(rows: list[Row], warn: Warn) -> None:
    first, last = rows[0].submit, rows[-1].submit
    if _DAY_NUMBERS[0] < first <= last < _DAY_NUMBERS[1] and (first % 1 or last % 1):
        warn(
            f"submit is read as seconds, but {first:g} looks like a date that a spreadsheet saved "
            "as a number of days; if so, format the column like 2026-03-01T08:00:00"
        )


def _with_usable_quotas(rows: list[Row], warn: Warn) -> list[Row]:
    """Names such as Deep_Vision, changed as `import` changes them."""
    names = {row.quota: "" for row in rows}
    taken: dict[str, str] = {}
    for name in names:
        names[name] = usable = usable_name(name)
        # An accent can be saved as part of its letter, or after it.
        composed = unicodedata.normalize("NFC", name)
        if taken.setdefault(usable, composed) != composed:
            both = f"{quoted(taken[usable])} and {quoted(name)}"
            raise InputError(f"{both} would both be the quota {usable}: rename one of them")
    changed = [f"{name} is {usable}" for name, usable in names.items() if name != usable]
    if not changed:
        return rows
    more = f", and {len(changed) - 3:,} more" if len(changed) > 3 else ""
    warn(f"a quota's name has only a-z, 0-9, - and ., so {', '.join(changed[:3])}{more}")
    return [row._replace(quota=names[row.quota]) for row in rows]
