"""What commands print: messages on standard error, and tables on standard output."""

import sys
from collections.abc import Mapping, Sequence

lazy from rich.console import Console
lazy from rich.table import Column, Table

_UNLIMITED_WIDTH = 100_000


def escape_control_characters(text: object) -> str:
    """Escape the control characters in `text`, so that a file name cannot send commands to the terminal."""
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in str(text))


def print_message(message: object) -> None:
    """Print `message` on standard error."""
    print(escape_control_characters(message), file=sys.stderr)


def print_result(result: object) -> None:
    """Print `result` on standard output."""
    print(escape_control_characters(result))


def print_table(rows: Sequence[Mapping[str, object]]) -> None:
    """Print `rows` on standard output, with a column for each of their keys."""
    keys = list(dict.fromkeys([*row for row in rows]))
    table = Table(*map(Column, keys), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(_format_cell(row.get(key)) for key in keys))
    # Cells are users' text, so they are neither parsed as markup nor truncated.
    Console(width=_UNLIMITED_WIDTH, markup=False, emoji=False, highlight=False).print(table)


def _format_cell(value: object) -> str:
    if value is None:
        return "-"
    return escape_control_characters(round(value, 3) if isinstance(value, float) else value)
