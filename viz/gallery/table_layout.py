"""Parsing a delimited file, and locating its header and its column of image names."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import charset_normalizer

from .image_lookup import ImageLookup
from .listing import has_image_suffix
from .spelling import fold_text, normalize_text, parse_integer

MAX_TABLE_BYTES = 2**27
MAX_TITLE_ROWS = 50
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
DELIMITERS = ",;\t| "
# In order of precedence, as `fold_text` spells them.
LABEL_HEADINGS = (
    "label", "labels", "class", "classname", "category", "classes", "categories", "labelname", "target", "targets",
    "tags", "classid", "labelid", "categoryid", "classindex", "groundtruth", "truelabel",
)  # fmt: skip
FILE_HEADING = re.compile(r"(file|image|img|photo|picture)(file)?(name|path|id)?s?|path|fname")
INDEX_HEADING = re.compile(r"|unnamed:\d+(\.\d+)?|index|idx|level0|x|\.\.\.1|row(names?|number)?|#")
LOG_HEADINGS = {"epoch", "step", "globalstep", "iteration", "iter"}
EXPORT_HEADER = re.compile(r"file,label,(prediction,confidence(,.*)?|x,y|distance|peak)")


class UnrelatedTableError(ValueError):
    """A table is readable, and evidently does not label the images."""


class Row(NamedTuple):
    number: int  # 1-based, as a spreadsheet shows it.
    cells: list[str]

    def get_cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


@dataclass(frozen=True)
class Table:
    name: str
    delimiter: str
    header: list[str]  # Empty if the table has none.
    rows: list[Row]  # Below the header, without blank rows.
    file_column: int

    def get_heading(self, column: int) -> str:
        return self.header[column] if column < len(self.header) else ""

    def is_index_column(self, column: int) -> bool:
        """Whether `column` holds the row numbers that pandas, R or a spreadsheet adds."""
        values = [parse_integer(row.get_cell(column)) for row in self.rows]
        if None in values:
            return False
        if self.header:
            return column < len(self.header) and bool(INDEX_HEADING.fullmatch(fold_text(self.header[column])))
        is_sequence = any(values == list(range(start, start + len(values))) for start in (0, 1))
        return column == 0 and is_sequence and len(self.rows[0].cells) > 2


def parse_table(path: Path, images: ImageLookup, is_explicit: bool) -> Table:
    """Read `path` with the delimiter that makes its cells name the most of `images`.

    `is_explicit` means that the user designated the file as the label table.
    """
    text = _read_text(path)
    best_match_counts: dict[int, int] = {}
    best_rows: list[Row] = []
    best_delimiter = ","
    refers_to_images = False
    for delimiter in DELIMITERS:
        if delimiter != "," and (delimiter not in text or (delimiter in "| " and _has_columns(best_rows))):
            continue
        rows = _split_rows(path.name, text, delimiter)
        match_counts = _count_matches(rows, images)
        refers_to_images |= _refers_to_images(rows)
        score = (max(match_counts.values(), default=0), _has_columns(rows))
        if score[0] and score > (max(best_match_counts.values(), default=0), _has_columns(best_rows)):
            best_match_counts = match_counts
            best_rows = rows
            best_delimiter = delimiter
    if not best_rows:
        error_type = ValueError if refers_to_images else UnrelatedTableError
        raise error_type(f"{path.name} names none of the images. A label table needs a column of their file names.")
    _check_quotes(path.name, text, best_delimiter)
    # Each 0/1 column matches the ids 0 and 1, and is not worth examining in a large table.
    columns = [column for column, count in best_match_counts.items() if 100 * count >= max(best_match_counts.values())]
    candidates = [_split_header(path.name, best_delimiter, best_rows, column, images) for column in columns]
    if not is_explicit and not refers_to_images and _matches_by_coincidence(candidates, best_match_counts, images):
        raise UnrelatedTableError(f"{path.name} has numbers that equal some image ids, but is not a label table.")
    return _select_file_column(candidates, best_match_counts, refers_to_images)


def is_export(header: Sequence[str]) -> bool:
    """Whether `header` is that of a table written by `gallery_table`."""
    return bool(EXPORT_HEADER.fullmatch(",".join(header)))


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise ValueError(f"{path.name} exceeds the limit of {MAX_TABLE_BYTES // 2**20} MB for a label table.")
        data = path.read_bytes()
    except OSError as error:
        raise ValueError(f"{path.name} cannot be read: {error.strerror}.") from error
    # The library's statistics misjudge short tables. With a one-byte sample, only BOM and validity decide.
    match = charset_normalizer.from_bytes(data, steps=1, chunk_size=1, threshold=10, cp_isolation=ENCODINGS).best()
    if match is None or "\0" in str(match):
        raise ValueError(f"{path.name} cannot be decoded as text. Save it as CSV in UTF-8.")
    return str(match)


def _split_rows(table_name: str, text: str, delimiter: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [Row(number, list(map(normalize_text, cells))) for number, cells in enumerate(reader, 1)]
    except csv.Error as error:
        raise ValueError(f"{table_name}, line {reader.line_num}: {error}. Check for an unclosed quote.") from error
    return [row for row in rows if any(row.cells)]


def _check_quotes(table_name: str, text: str, delimiter: str) -> None:
    """An unclosed quote absorbs all later rows, and with them a sentinel row."""
    stream = io.StringIO(f"{text}\nend", newline="")
    rows = list(csv.reader(stream, delimiter=delimiter, skipinitialspace=True))
    if rows[-1] != ["end"]:
        raise ValueError(f"{table_name}, row {len(rows)}: a quote is not closed.")


def _has_columns(rows: Sequence[Row]) -> bool:
    return 2 * sum(len(row.cells) > 1 for row in rows) > len(rows)


def _refers_to_images(rows: Sequence[Row]) -> bool:
    """Whether the table is evidently about some images, even if about none that exists."""
    for row in rows[:MAX_TITLE_ROWS]:
        headings = list(map(fold_text, row.cells))
        if is_export(row.cells):
            return False
        for column in (column for column, heading in enumerate(headings) if heading in LABEL_HEADINGS):
            # A class list has the same headings "id" and "label", but repeats no label.
            repeats_labels = "id" in headings and len({other.get_cell(column) for other in rows}) < len(rows)
            if repeats_labels or any(map(FILE_HEADING.fullmatch, headings)):
                return True
        if len(row.cells) > 1 and any(map(has_image_suffix, row.cells)):
            return True
    return False


def _count_matches(rows: Sequence[Row], images: ImageLookup) -> dict[int, int]:
    """Return the number of distinct images that each column names, for columns that name any."""
    distinct_cells = {item for row in rows for item in enumerate(row.cells)}
    matches: dict[int, set[int]] = {}
    for column, cell in distinct_cells:
        if indices := images.find_indices(cell):
            matches.setdefault(column, set()).add(indices[0])
    return {column: len(matches[column]) for column in sorted(matches)}


def _split_header(table_name: str, delimiter: str, rows: list[Row], file_column: int, images: ImageLookup) -> Table:
    """Separate title rows, header and data, assuming that `file_column` names the images."""
    first_match = next(index for index, row in enumerate(rows) if images.find_indices(row.get_cell(file_column)))
    header_scores = {}
    for index, row in enumerate(rows[: min(first_match + 1, MAX_TITLE_ROWS)]):
        cell = row.get_cell(file_column)
        headings = list(map(fold_text, row.cells))
        known_count = sum(map(_is_known_heading, filter(None, headings)))
        is_data = index == first_match or has_image_suffix(cell) or any(map(str.isdecimal, cell))
        # A heading can match a file too: "image" and image.png.
        if not is_data or known_count > 1 or (known_count and index < first_match and not has_image_suffix(cell)):
            header_scores[index] = (known_count, min(sum(map(bool, row.cells)), 2), index)
    if not header_scores:
        return Table(table_name, delimiter, [], rows, file_column)
    header_index = max(header_scores, key=header_scores.__getitem__)
    header = rows[header_index].cells
    data_rows = [row for row in rows[header_index + 1 :] if row.cells != header]
    if header_scores[header_index][:2] == (0, 1) and header[0] and len(rows[first_match].cells) > 1:
        header = []  # A title above a table without a header.
    elif all(len(row.cells) == len(header) + 1 for row in data_rows) and any(row.cells[-1] for row in data_rows):
        has_file_heading = FILE_HEADING.fullmatch(fold_text(header[0])) or fold_text(header[0]) == "id"
        if not (file_column == 0 and has_file_heading) or all(row.cells[1].isdecimal() for row in data_rows):
            header = ["", *header]  # R's write.table gives the row names no heading.
    return Table(table_name, delimiter, header, data_rows, file_column)


def _matches_by_coincidence(candidates: Sequence[Table], match_counts: dict[int, int], images: ImageLookup) -> bool:
    """Whether only integers match, in a training log or in a table without an id heading that covers few images."""
    for table in candidates:
        cells = (row.get_cell(table.file_column) for row in table.rows)
        if any(parse_integer(cell) is None and images.find_indices(cell) for cell in cells):
            return False
    headings = {fold_text(heading) for table in candidates for heading in table.header}
    if "id" in headings or any(map(_is_known_heading, headings)):
        return False
    return bool(headings & LOG_HEADINGS) or 2 * max(match_counts.values()) < images.image_count


def _is_known_heading(heading: str) -> bool:
    is_pandas_index = heading.startswith("unnamed:")
    return is_pandas_index or heading in LABEL_HEADINGS or bool(FILE_HEADING.fullmatch(heading))


def _select_file_column(candidates: Sequence[Table], match_counts: dict[int, int], refers_to_images: bool) -> Table:
    """Numeric ids also match row numbers, labels and epochs, so headings rank the columns before match counts do."""
    name = candidates[0].name
    eligible = []
    for table in candidates:
        heading = fold_text(table.get_heading(table.file_column))
        other_headings = {fold_text(text) for text in table.header} - {heading}
        has_id_column = "id" in other_headings or any(map(FILE_HEADING.fullmatch, other_headings))
        if is_export(table.header):
            raise UnrelatedTableError(f"{name} is a ConvLens export, not a label table.")
        is_row_number = has_id_column and table.is_index_column(table.file_column)
        if table.rows and heading not in (*LOG_HEADINGS, *LABEL_HEADINGS) and not is_row_number:
            eligible.append(table)
    if not eligible:
        error_type = ValueError if refers_to_images else UnrelatedTableError
        raise error_type(f"{name} names none of the images. A label table needs a column of their file names.")
    best_count = max(match_counts[table.file_column] for table in eligible)

    def rank(table: Table) -> tuple[int, ...]:
        cells = [row.get_cell(table.file_column) for row in table.rows]
        return (
            any(map(has_image_suffix, cells)),
            bool(FILE_HEADING.fullmatch(fold_text(table.get_heading(table.file_column)))),
            fold_text(table.get_heading(table.file_column)) == "id",
            not table.is_index_column(table.file_column),
            match_counts[table.file_column],
        )

    eligible = [table for table in eligible if 2 * match_counts[table.file_column] >= best_count]
    best, *others = sorted(eligible, key=rank, reverse=True)
    if others and rank(others[0]) == rank(best) and len(best.rows[0].cells) > 2:
        columns = (best.file_column, others[0].file_column)
        if any(len({Path(row.get_cell(column)).stem for column in columns}) > 1 for row in best.rows):
            raise ValueError(
                f'{name}: columns {columns[0] + 1} and {columns[1] + 1} both name images. Head one "file".'
            )
    return best
