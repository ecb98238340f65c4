"""The cell magic `%%memtally`, for IPython and Jupyter."""

import argparse
import ast
import contextlib
import html
import io
import json
import linecache
import re
import shlex
import tokenize
import traceback
from typing import Any, NamedTuple, NoReturn

from IPython.core.error import UsageError  # type: ignore[import-not-found, unused-ignore]
from IPython.display import display  # type: ignore[import-not-found, unused-ignore]

from ._command import CaptureError
from ._recording import Recording

MAX_LINES = 8
HEADINGS = ("at the peak", "at the end", "line")


class Line(NamedTuple):
    peak_bytes: int
    live_bytes: int
    site: str
    source: str


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"%%memtally: {message}; its options are -o FILE, --force and --sample BYTES")


def _parse_options(line: str) -> argparse.Namespace:
    parser = _Parser(add_help=False)
    parser.add_argument("-o", "--output")
    parser.add_argument("--force", action="store_true")
    parser.add_argument("--sample")
    try:
        return parser.parse_args(shlex.split(line, comments=True))
    except ValueError as error:
        parser.error(str(error))


def _cell_numbers(shell: Any) -> dict[str, int]:
    """By the file name under which each cell was compiled. Jupyter's names do not show the number."""
    named = (re.match(r"<ipython-input-(\d+)-.*", name) for name in list(linecache.cache))
    return {match[0]: int(match[1]) for match in named if match} | getattr(shell.compile, "_filename_map", {})


def _compile_cell(shell: Any, cell: str) -> tuple[Any, Any]:
    """The code of its statements, and that of its last expression if its value is to be shown."""
    numbers = _cell_numbers(shell)
    callers = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(None))
    number = next((numbers[name] for name in callers if name in numbers), shell.execution_count)
    # Lines keep the numbers that they have in the cell. IPython drops blank ones at the start.
    blank_lines = cell[: len(cell) - len(cell.lstrip())].count("\n")
    source = "# %%memtally\n" + "\n" * blank_lines + shell.transform_cell(cell)
    name = shell.compile.cache(source, number)
    # IPython also splits at a form feed and the like, which end no line for the compiler.
    linecache.cache[name] = (len(source), None, io.StringIO(source).readlines(), name)
    tree = shell.transform_ast(shell.compile.ast_parse(source, name))
    value = None
    if tree.body and isinstance(tree.body[-1], ast.Expr) and not source.rstrip().endswith(";"):
        value = shell.compile(ast.Expression(tree.body.pop().value), name, "eval")
    return shell.compile(tree, name, "exec"), value


def _size_text(count: int) -> str:
    size, unit = float(count), "B"
    for larger in ("KiB", "MiB", "GiB", "TiB"):
        if size >= 999.5:
            size, unit = size / 1024, larger
    return f"{size:.0f} {unit}" if unit == "B" or size >= 99.95 else f"{size:#.3g} {unit}"


def _shareable_line(file: str, number: int) -> str:
    """The line without its comment and strings, since a notebook is often shared without its code."""
    text, end = "", 0
    with contextlib.suppress(SyntaxError, tokenize.TokenError):
        for token in tokenize.generate_tokens(iter(linecache.getlines(file)).__next__):
            if token.start[0] > number or (token.type == tokenize.ERRORTOKEN and token.string.strip()):
                break
            if token.type == tokenize.COMMENT or token.end[0] < number:
                continue
            kind = tokenize.tok_name[token.type]
            shown = '"…"' if kind == "STRING" else "…" if kind.endswith("STRING_MIDDLE") else token.string
            text += " " * (token.start[1] > end) + shown
            end = token.end[1]
    return text.strip()


def _top_lines(figures: dict[str, Any], files: dict[str, str]) -> list[Line]:
    """`files` gives the file name for each label such as "In [3]"."""
    sizes: dict[str, list[int]] = {}
    for column, (table, key) in enumerate((("owners", "peak_bytes"), ("leaks", "bytes"))):
        for row in figures[table]:
            sizes.setdefault(row["site"], [0, 0])[column] += row[key] or 0
    lines = []
    for site, (peak, live) in sizes.items():
        label, _, number = site.rpartition(":")
        source = _shareable_line(files[label], int(number)) if label in files else ""
        if max(peak, live) > figures["peak_bytes"] / 100:
            lines.append(Line(peak, live, site, source))
    return sorted(lines, reverse=True)[:MAX_LINES]


class Answer:
    """What appears under the cell. A terminal shows its text, and Jupyter its HTML."""

    def __init__(self, recording: Recording, files: dict[str, str]) -> None:
        self._recording = recording
        report = json.loads(recording.report("--json", "--rows=200", "--no-default-suppressions"))
        figures = next(each for each in report["processes"] if each["attached"])
        about = "about " if report["estimated"] else ""
        self._headline = (
            f"This cell had {about}{_size_text(figures['peak_bytes'])} allocated at its peak, "
            f"and {about}{_size_text(figures['leaked_bytes'])} at its end."
        )
        self._rows = [
            (_size_text(line.peak_bytes), _size_text(line.live_bytes), line.site, line.source)
            for line in _top_lines(figures, files)
        ]

    def __repr__(self) -> str:
        rows = [(*HEADINGS, ""), *self._rows] if self._rows else []
        width = max((len(row[2]) for row in rows), default=0)
        table = [
            f"  {peak:>11}  {live:>10}  {site:{width}}  {source}".rstrip()
            for peak, live, site, source in rows
        ]
        # The report's last line names options of the command.
        report = re.sub(r"\n+More: .*\n*$", "", self._recording.report())
        return "\n".join([self._headline, *table, "", report])

    def _repr_html_(self) -> str:
        left = '<td style="text-align: left">'
        rows = "".join(
            f"<tr><td>{peak}</td><td>{live}</td>{left}{html.escape(site)}</td>"
            f"{left}<code>{html.escape(source)}</code></td></tr>"
            for peak, live, site, source in self._rows
        )
        headings = "".join(f"<th>{heading}</th>" for heading in (*HEADINGS, ""))
        # The frame keeps the page's styles and scripts apart from the notebook's.
        return (
            f"<p>{self._headline}</p>"
            + (f"<table><tr>{headings}</tr>{rows}</table>" if rows else "")
            + '<iframe title="memtally report" sandbox="allow-scripts" '
            'style="width: 100%; height: 640px; border: 1px solid #8884; resize: vertical" '
            f'srcdoc="{html.escape(self._recording.html())}"></iframe>'
        )


def _show(shell: Any, recording: Recording, labels: dict[str, str]) -> None:
    answer = Answer(recording, {label: name for name, label in labels.items()})
    if hasattr(shell, "kernel"):
        display(answer)  # type: ignore[no-untyped-call, unused-ignore]
    else:
        print(answer)


def register(shell: Any) -> None:
    def memtally(line: str, cell: str) -> Any:
        """Runs the cell, and shows which of its lines allocated the memory.

        %%memtally [-o FILE] [--force] [--sample BYTES]

        -o keeps the capture, and --force replaces one that exists. --sample records one small block per BYTES
        allocated, and estimates the rest.
        """
        options = _parse_options(line)
        statements, value = _compile_cell(shell, cell)
        labels = {name: f"In [{number}]" for name, number in _cell_numbers(shell).items()}
        # The cell that holds the magic has the same number, and its text must not be taken for this code's.
        labels[statements.co_filename] = labels.pop(statements.co_filename)
        recording = Recording(options.output, options.sample, options.force, labels)
        try:
            recording.__enter__()
        except CaptureError as error:
            raise UsageError(f"{error}\nThe cell was not run.") from None
        try:
            exec(statements, shell.user_global_ns, shell.user_ns)
            return eval(value, shell.user_global_ns, shell.user_ns) if value else None
        finally:
            # A cell that fails or is interrupted has an answer too, and one that worked keeps its value.
            try:
                recording.__exit__(None)
                _show(shell, recording, labels)
            except CaptureError as error:
                shell.show_usage_error(error)

    shell.register_magic_function(memtally, "cell")
