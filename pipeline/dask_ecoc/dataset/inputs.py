"""Parse an input, and check that its files agree with each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dask_ecoc.dataset.parse import ParsedBlock, RowFile, parse_block, plan_source
from dask_ecoc.errors import InputError
from dask_ecoc.features.census import Layout
from dask_ecoc.readers.listing import Source
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.settings.reading import ReadOptions


@dataclass(frozen=True)
class Parsed:
    """An input's rows, in order, in the work folder."""

    parts: list[RowFile]
    integer_labels: bool = False
    columns: dict[str, list[str]] = field(default_factory=dict)  # the feature columns, as fields of ReadOptions
    formats: list[str] = field(default_factory=list)
    skipped: int = 0

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    @property
    def layout(self) -> Layout:
        return self.parts[0].layout

    def with_columns(self, options: ReadOptions) -> ReadOptions:
        """The options, naming the feature columns that were found here, so that other files are read alike."""
        return options.model_copy(update={name: tuple(names) for name, names in self.columns.items()})


def parse(runner: Runner, sources: Sequence[Source], options: ReadOptions, *, labelled: bool = True) -> Parsed:
    """Parse files into the work folder. Labelled input must have rows. Warnings go to the runner's notes."""
    plans = runner.result([runner.submit(plan_source, source, options) for source in sources])
    blocks = [block for plan in plans for block in plan]
    results = runner.result([runner.submit(parse_block, each, options, labelled) for each in blocks])
    reports = [result.report for result in results]
    for warning in [warning for report in reports for warning in report.warnings][:10]:
        runner.note(warning)
    if skipped := sum(report.skipped for report in reports):
        examples = [example for report in reports for example in report.skipped_examples][:10]
        runner.note("\n  ".join([f"skipped {skipped:,} bad row{'s, among them' * (skipped > 1)}:", *examples]))
    filled = [(block.source.name, result) for block, result in zip(blocks, results) if result.parts]
    if not filled:
        if labelled:
            raise InputError(f"{sources[0].name}{' and the other files' * (len(sources) > 1)}: no rows")
        return Parsed([], skipped=skipped)
    columns = next((result.report.columns for _, result in filled if result.report.columns), {})
    for name, result in filled:
        _check_alike(name, result, filled[0][0], filled[0][1].parts[0].layout, columns)
    integers = all(result.report.integer_labels for _, result in filled)
    formats = sorted({result.report.format for _, result in filled})
    return Parsed([part for _, result in filled for part in result.parts], integers, columns, formats, skipped)


def _check_alike(name: str, result: ParsedBlock, first: str, layout: Layout, columns: dict[str, list[str]]) -> None:
    for part in result.parts:
        if part.layout != layout:
            raise InputError(f"{name} has rows with {part.layout}, but {first} has rows with {layout}")
    if result.report.columns and column_names(result.report.columns) != column_names(columns):
        raise InputError(
            f"{name} has other feature columns than {first}, or has them in another order; "
            "name them with --text-columns, --categorical-columns and --numeric-columns"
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


def parse_inputs(runner: Runner, sources: Mapping[str, Sequence[Source]], options: ReadOptions) -> Inputs:
    """Parse the files listed under "train", "validation" and "test". All come first, so that a fault costs no run."""
    train = parse(runner, sources["train"], options)
    options = train.with_columns(options)

    def further(role: str, how: ReadOptions) -> Parsed | None:
        return parse_like(runner, sources[role], how, train) if role in sources else None

    return Inputs(train, further("validation", options), further("test", options.after_training()), options)
