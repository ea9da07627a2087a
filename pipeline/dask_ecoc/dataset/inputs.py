"""Parse an input, and check that its files agree with each other."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from dask_ecoc.dataset.bundles import Earlier, find_earlier, group_sources, parse_bundle
from dask_ecoc.dataset.parse import Account, parse_block, parse_download, plan_source
from dask_ecoc.dataset.renaming import read_renaming, with_new_labels
from dask_ecoc.dataset.repeated_ids import latest_by_id
from dask_ecoc.dataset.row_files import RowFile
from dask_ecoc.errors import InputError
from dask_ecoc.features.census import Layout
from dask_ecoc.readers.formats import DELIMITED, unused_options_warning
from dask_ecoc.readers.reading import Block
from dask_ecoc.readers.schema import HEADER_ADVICE, folded
from dask_ecoc.readers.sources import Source, is_web
from dask_ecoc.readers.sparse_lines import check_promised_rows
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.settings.reading import Form, ReadOptions
from dask_ecoc.storage.files import File

_MOST_NOTES = 10


@dataclass(frozen=True)
class Parsed:
    """An input's rows, in order, in the work folder."""

    parts: list[RowFile]
    integer_labels: bool = False
    columns: dict[str, list[str]] = field(default_factory=dict)  # the feature columns, as fields of ReadOptions
    formats: list[str] = field(default_factory=list)
    skipped: int = 0
    multi_label: bool = False  # each row has a list of labels
    absent_keys: bool = False  # some JSON object lacks a feature's key
    forms: dict[str, Form] = field(default_factory=dict)  # of the numeric columns
    renaming: File | None = None  # the rename table that the labels have been through

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    @property
    def missing(self) -> int:
        """How many of the rows' numbers are missing."""
        return sum(part.missing for part in self.parts)

    @property
    def layout(self) -> Layout:
        """The kinds of features that the rows have. A run without rows learns from a class file, which is text."""
        return self.parts[0].layout if self.parts else Layout(text=True, given=False, numbers=0)

    def with_columns(self, options: ReadOptions) -> ReadOptions:
        """The options, naming the feature columns that were found here, so that other files are read alike."""
        found = options.model_copy(update={name: tuple(names) for name, names in self.columns.items()})
        found = found.inheriting(self.columns.keys() - options.chosen())
        return found.serving(absent_keys=self.absent_keys, forms=tuple(self.forms.items()))


def parse(runner: Runner, sources: Sequence[Source], options: ReadOptions, *, narrow: bool = False) -> Parsed:
    """Parse labelled rows into the work folder. There must be some. Warnings go to the runner's notes.

    With `narrow`, dense features may be stored rounded.
    """
    as_written = options.model_copy(update={"latest_by_id": False, "rename": None})  # so that no file is parsed again
    if as_written == options:
        return _parse_as_written(runner, sources, as_written, narrow)
    renaming = read_renaming(runner, options)
    rows = _parse_as_written(runner, sources, as_written, narrow=False)  # draws are of the exact features
    if options.latest_by_id:
        before, rows = rows, replace(rows, parts=latest_by_id(runner, rows.parts))
        if replaced := before.rows - rows.rows:
            order = f"; the last file is {sources[-1].name}" * (len(sources) > 1)
            runner.note(f"{replaced:,} of {before.rows:,} rows are replaced by later ones with the same id{order}")
    if renaming:
        parts, changed = with_new_labels(runner, rows.parts, renaming)
        rows = replace(rows, parts=parts, renaming=renaming)
        runner.note(f"the rename table gives {changed:,} of {rows.rows:,} rows a new label")
    return rows


def _parse_as_written(runner: Runner, sources: Sequence[Source], options: ReadOptions, narrow: bool) -> Parsed:
    sources = [source if source.stamp else replace(source, stamp=uuid.uuid4().hex) for source in sources]  # no reuse
    parts, accounts = _parse_all(runner, sources, options, narrow)
    if numeric := _shared_numeric_columns(accounts):
        found = max((each.report.columns for each in accounts), key=lambda each: len(each.get("numeric_columns", [])))
        named = options.model_copy(update={role: tuple(found[role]) for role in found} | {"numeric_columns": numeric})
        runner.note(f"the files' first rows show different numeric columns; all are read with {', '.join(numeric)}")
        parts, accounts = _parse_all(runner, sources, named, narrow)
    skipped = check_accounts(runner, sources, accounts, options)
    filled = [account for account in accounts if account.rows]
    if not filled:
        raise InputError(f"{sources[0].name}{' and the other files' * (len(sources) > 1)}: no rows")
    columns = next((account.report.columns for account in filled if account.report.columns), {})
    integers = all(account.report.integer_labels for account in filled)
    formats = sorted({account.report.format for account in filled})
    absent_keys = any(account.report.absent_keys for account in filled)
    forms = {name: form for account in reversed(filled) for name, form in account.report.forms.items()}
    parsed = Parsed(parts, integers, columns, formats, skipped, options.multi_label, absent_keys, forms)
    note_missing(runner, parsed.missing, parsed.rows)
    return parsed


def check_accounts(runner: Runner, sources: Sequence[Source], accounts: list[Account], options: ReadOptions) -> int:
    """Note what reading found, refuse files that do not go together, and count the rows that were skipped."""
    _check_row_counts(accounts)
    skipped = sum(account.report.skipped for account in accounts)
    for note in _notes(sources, accounts, options, skipped):
        runner.note(note)
    filled = [account for account in accounts if account.rows]
    columns = next((account.report.columns for account in filled if account.report.columns), {})
    for account in filled:
        if (account.layout, account.report.columns) != (filled[0].layout, columns):
            _check_alike(account, filled[0], columns)
    return skipped


def note_missing(runner: Runner, missing: int, rows: int) -> None:
    """Tell the user how many numbers are missing, if any are."""
    if missing:
        numbers = f"{missing:,} missing number{'s' * (missing > 1)}"
        runner.note(f"{numbers} in {rows:,} row{'s' * (rows > 1)}; each counts as its column's training mean")


def _parse_all(
    runner: Runner, sources: Sequence[Source], options: ReadOptions, narrow: bool
) -> tuple[list[RowFile], list[Account]]:
    """Parse every file, in blocks, in a bundle or from a download. The parts are in the order of the input."""
    groups = group_sources(sources)
    earlier = find_earlier(runner.work) if len(groups) < len(sources) else Earlier({})
    alone = [group[0] for group in groups if len(group) == 1 and not is_web(group[0].path)]
    plans = dict(zip(alone, runner.result([runner.submit(plan_source, source, options) for source in alone])))
    tasks = []
    for group in groups:
        if len(group) > 1:
            tasks.append(runner.submit(parse_bundle, group, options, earlier.only(group, options)))
        elif group[0] in plans:
            tasks += [runner.submit(parse_block, block, options, narrow) for block in plans[group[0]]]
        else:
            tasks.append(runner.submit(parse_download, group[0], options, narrow))
    try:
        results = runner.conclude(tasks)
    except InputError as error:
        for source, blocks in plans.items():
            if len(blocks) > 1 and str(error).startswith(source.name):
                _raise_first_fault(runner, blocks, options, narrow)
        raise
    accounts = [account for each in results for account in each.accounts]
    return [part for each in results for part in each.parts], accounts


def _raise_first_fault(runner: Runner, blocks: list[Block], options: ReadOptions, narrow: bool) -> None:
    """Finish a faulty file's blocks in order, so that its first fault is reported, and not the first that was met."""
    for block in blocks:
        runner.result(runner.submit(parse_block, block, options, narrow))


def _check_row_counts(accounts: list[Account]) -> None:
    for name, group in groupby(accounts, lambda account: account.name):
        of_file = list(group)
        check_promised_rows(name, [each.report for each in of_file], sum(each.rows for each in of_file))


def _shared_numeric_columns(accounts: list[Account]) -> tuple[str, ...]:
    """The numeric columns of all files, if their defaults differ only through missing numbers or row numbers.

    A column may be empty in some files. JSON writers leave out null keys, which changes the order of the keys too.
    """
    filled = [account for account in accounts if account.rows]
    chosen = {tuple(map(str.casefold, each.report.columns.get("numeric_columns", []))) for each in filled}
    counters = {name.casefold() for each in filled for name in each.report.counters}
    numeric = {name for names in chosen for name in names} - counters
    is_json = all(each.report.format in ("jsonl", "json") for each in filled)
    if len(chosen if is_json else set(map(frozenset, chosen))) < 2:
        return ()
    if not all(numeric <= {name.casefold() for name in each.report.maybe_numeric} for each in filled):
        return ()
    return tuple(name for name in filled[0].report.maybe_numeric if name.casefold() in numeric)


def _notes(sources: Sequence[Source], accounts: list[Account], options: ReadOptions, skipped: int) -> Iterator[str]:
    """Word what reading found. A warning that several files share is given once."""
    chosen = options.chosen()
    if any(folded(each.name) == folded(options.label_column) for each in sources[0].partitions):
        chosen = [name for name in chosen if name != "label_column"]  # which then applies to any format
    files: dict[str, dict[str, None]] = {}  # by warning
    for account in accounts:
        unused = unused_options_warning(chosen, account.report.format) if account.rows else None
        for warning in filter(None, [unused, *account.report.warnings]):
            files.setdefault(warning, {})[account.name] = None
    for warning, (first, *others) in list(files.items())[:_MOST_NOTES]:
        more = f" and {len(others):,} more file{'s' * (len(others) > 1)}" if others else ""
        yield f"{first}{more}: {warning}"
    if skipped:
        examples = [example for account in accounts for example in account.report.skipped_examples][:_MOST_NOTES]
        yield "\n  ".join([f"skipped {skipped:,} bad row{'s, among them' * (skipped > 1)}:", *examples])


def _check_alike(account: Account, first: Account, columns: dict[str, list[str]]) -> None:
    name = account.name
    if account.layout != first.layout:
        raise InputError(f"{name} has rows with {account.layout}, but {first.name} has rows with {first.layout}")
    if account.report.columns and column_names(account.report.columns) != column_names(columns):
        raise InputError(
            f"{name} has other feature columns than {first.name}, or has them in another order; "
            "name them with --text-columns, --categorical-columns and --numeric-columns"
            + f"; {HEADER_ADVICE}"
            * (account.report.format in DELIMITED)
        )


def column_names(columns: dict[str, list[str]]) -> list[list[str]]:
    return [[name.casefold() for name in names] for _, names in sorted(columns.items())]


def parse_like(runner: Runner, sources: Sequence[Source], options: ReadOptions, training: Parsed) -> Parsed:
    """Parse further labelled rows, such as validation or test rows, which must have the training rows' layout."""
    rows = parse(runner, sources, options)
    if rows.layout != training.layout:
        raise InputError(f"{sources[0].name} has rows with {rows.layout}, but the training rows have {training.layout}")
    return rows


@dataclass(frozen=True)
class Inputs:
    """All the labelled rows of one training run."""

    train: Parsed
    validation: Parsed | None
    test: Parsed | None
    options: ReadOptions  # with the feature columns that were found


def parse_inputs(
    runner: Runner, sources: Mapping[str, Sequence[Source]], options: ReadOptions, *, narrow: bool = False
) -> Inputs:
    """Parse the files listed under "train", "validation" and "test". All come first, so that a fault costs no run."""
    for role, table in ("classes", "class file"), ("rename", "rename table"):
        paths = {source.path for source in sources.get(role, [])}
        if both := next((source for source in sources.get("train", []) if source.path in paths), None):
            raise InputError(f"the {table} {both.name} is also among the training files; keep it apart from them")
    train = Parsed([], multi_label=options.multi_label)
    if "train" in sources:
        train = parse(runner, sources["train"], options, narrow=narrow)
        if options.latest_by_id and not any(part.has_ids for part in train.parts):
            raise InputError("latest_by_id needs rows with ids, but the training rows have none; see --id-column")
    options = train.with_columns(options)

    def further(role: str, how: ReadOptions) -> Parsed | None:
        return parse_like(runner, sources[role], how, train) if role in sources else None

    return Inputs(train, further("validation", options), further("test", options.after_training()), options)
