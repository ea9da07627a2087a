"""Train a store's next version, from the current one's checkpoint where that can be, and put it to the gate."""

import platform
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib.metadata import version as installed
from typing import Any

from pydantic import TypeAdapter, ValidationError

from dask_ecoc.dataset.embedding import Embedder, VectorTables
from dask_ecoc.dataset.inputs import Inputs, Parsed, column_names, parse_inputs
from dask_ecoc.dataset.repeated_ids import without_repeated_ids
from dask_ecoc.dataset.side_information import SideInformation, read_classes
from dask_ecoc.errors import DamagedFileError, InputError, StorageError
from dask_ecoc.jobs.run_json import write_record
from dask_ecoc.jobs.saved_model import SavedModel, open_model
from dask_ecoc.jobs.train import fit, input_facts, save, warm_fit
from dask_ecoc.model.folder import read_description
from dask_ecoc.model.intake import feature_columns
from dask_ecoc.model.store_state import Version
from dask_ecoc.readers.faults import counted, listed
from dask_ecoc.readers.schema import named_features
from dask_ecoc.recipes.shared.fitted import ColdStart, Fitted
from dask_ecoc.retraining.changes import Given, Sources
from dask_ecoc.retraining.comparison import Comparison, compare, digest
from dask_ecoc.retraining.gate import Current, Gate, Verdict, headlines
from dask_ecoc.retraining.kept_rows import KeptRows, default_share, hold_back, without_held_back, write_kept_rows
from dask_ecoc.retraining.migrations import kept_rows_of
from dask_ecoc.retraining.versions import Record, StoredCheckpoint, Tolerance, require_description
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.tasks import urls_in
from dask_ecoc.settings.manifest import Manifest, StoreSettings
from dask_ecoc.settings.reading import ReadOptions
from dask_ecoc.storage.documents import DocumentFolder
from dask_ecoc.version import __version__

_LIBRARIES = ("dask", "distributed", "numba", "numpy", "pyarrow", "scipy", "vowpalwabbit")

_FITTED = TypeAdapter(Fitted)


@dataclass(frozen=True)
class _Trained:
    fitted: Fitted
    model: SavedModel
    kept: KeptRows
    reason: str  # for its kind of start
    warm_starts: int = 0  # in a row


@dataclass
class Candidate:
    runner: Runner
    manifest: Manifest
    policy: StoreSettings
    files: DocumentFolder
    draft: Version
    current: Version | None
    record: Record | None  # the current version's
    rows: dict[str, Parsed] = field(default_factory=dict)  # by role
    options: ReadOptions = field(default_factory=ReadOptions)  # with the feature columns that were found
    side_info: SideInformation = field(default_factory=SideInformation)
    seconds: dict[str, float] = field(default_factory=dict)
    _since: float = field(default_factory=time.perf_counter)

    def read(self, sources: Sources, given: Given) -> Given:
        """Parse every input. Files that an earlier version parsed cost only a look at their markers."""
        self.side_info = SideInformation(read_classes(self.runner, self.manifest.model, self.manifest.input))
        inputs = parse_inputs(self.runner, sources, self.manifest.input)
        with suppress(InputError, DamagedFileError):  # the gate deals with other columns, and with a damaged model
            inputs = self._with_current_columns(sources, inputs)
        self.options = inputs.options
        roles = {"train": inputs.train, "validation": inputs.validation, "test": inputs.test}
        self.rows = {role: rows for role, rows in roles.items() if rows}
        self.runner.keep(self.rows)  # later versions and the gate read them
        self._lap("parse")
        parts = {role: [part.file.checksum for part in rows.parts] for role, rows in self.rows.items()}
        if self.side_info.class_file:
            parts["classes"] = [self.side_info.class_file.table.checksum]
        if inputs.train.renaming:
            parts["rename"] = [inputs.train.renaming.checksum]
        return given.model_copy(update={"parts": parts})

    def _with_current_columns(self, sources: Sources, inputs: Inputs) -> Inputs:
        """Where the manifest names no features, read the current version's, which are what its callers send."""
        if self.current is None or named_features(self.manifest.input):
            return inputs
        columns = feature_columns(read_description(self.files.url(self.current.model))["facts"])
        if not any(columns.values()) or column_names(columns) == column_names(inputs.train.columns):
            return inputs
        named = self.manifest.input.model_copy(update={role: tuple(names) for role, names in columns.items()})
        inputs = parse_inputs(self.runner, sources, named.inheriting(columns))
        self.runner.note(f"the features stay those of version {self.current.number}: {listed(named_features(named))}")
        return inputs

    def hash_rows(self, given: Given) -> Given:
        """Add checksums that tell whether the rows are the same, though the parts differ."""
        for role in self.rows.keys() & {"train", "validation"}:
            self.rows[role] = replace(self.rows[role], parts=without_repeated_ids(self.runner, self.rows[role].parts))
        digests = {role: digest(self.runner, rows) for role, rows in self.rows.items()}
        return given.model_copy(update={"digests": digests})

    def train(self, run: str, given: Given) -> Record:
        """Write the draft's model, checkpoint and kept rows, and return its record."""
        earlier = self._earlier_rows(run)
        share = self.policy.gate_share
        if share is None:
            share = default_share(self.rows["train"].rows)
        compared = compare(self.runner, self.rows["train"], earlier.ledger if earlier else [], share)
        self.runner.keep((self.rows, compared))
        try:
            trained = self._warm(given, compared, earlier)
            verdict = self._put_to_gate(trained, compared, earlier)
            if verdict.objection:
                raise ColdStart(f"the gate rejected a warm start: {verdict.objection}")
        except ColdStart as reason:
            self.runner.note(f"a full run, because {reason}")
            trained = self._full(compared, earlier, share, str(reason))
            verdict = self._put_to_gate(trained, compared, earlier)
        write_kept_rows(self.runner, self.files, self.draft, trained.kept)
        self._write_run(trained.model, verdict)
        return Record(
            run=run,
            given=given,
            layout=str(self.rows["train"].layout),
            libraries={"python": platform.python_version(), "dask-ecoc": __version__}
            | {name: installed(name) for name in _LIBRARIES},
            parent=self.current.number if self.current else None,
            rows=trained.fitted.facts["rows"],
            classes=trained.fitted.facts["classes"],
            start="warm" if trained.warm_starts else "full",
            reason=trained.reason,
            warm_starts=trained.warm_starts,
            seconds=self.seconds,
            gate_share=trained.kept.share,
            metrics=headlines(verdict.scores),
            objection=verdict.objection,
            unjudged=verdict.unjudged,
            lost_classes=verdict.lost_classes,
            tolerance=Tolerance.of(self.policy),
            shortfalls=verdict.shortfalls,
        )

    def _put_to_gate(self, trained: _Trained, compared: Comparison, earlier: KeptRows | None) -> Verdict:
        """Write the checkpoint, which must not get the embeddings that only the gate needs, and then judge."""
        test = self.side_info.embedded(self.rows["test"]) if "test" in self.rows else None
        write_checkpoint(self.files, self.draft, self.runner, self._with_vectors(trained))
        self._lap("train")
        gate = Gate(
            self.runner, self.policy, trained.model, trained.kept, compared.rows, compared.added, test, self.side_info
        )
        verdict = self._judge(gate, earlier)
        self._lap("gate")
        return verdict

    def _earlier_rows(self, run: str) -> KeptRows | None:
        """Find the rows that the current version keeps."""
        if self.current is None:
            return None
        kept = kept_rows_of(self.runner, self.files, self.current, self.record, run)
        if kept is None:
            self.runner.note(f"version {self.current.number} has no usable held-back rows of its own to judge with")
        return kept

    def _full(self, compared: Comparison, earlier: KeptRows | None, share: float, reason: str) -> _Trained:
        kept, validation = self._hold_back(compared, earlier, share)
        settings = self.manifest.model
        if settings.encoder:
            embedder = Embedder.open(self.runner, settings.encoder, self._earlier_vectors())
            self.side_info = replace(self.side_info, embedder=embedder)
        fitted = fit(
            self.runner, compared.rows, validation, settings, share, input_facts(self.options), side_info=self.side_info
        )
        return _Trained(fitted, self._save(fitted), kept, reason)

    def _warm(self, given: Given, compared: Comparison, earlier: KeptRows | None) -> _Trained:
        if self.current is None:
            raise ColdStart("the store has no version yet")
        version = self.current
        record = self.record
        if record is None:
            raise ColdStart(f"the record of version {version.number} is damaged")
        if given.repeats(record.given):
            raise ColdStart(f"the model of version {version.number} is damaged")
        if obstacle := given.obstacle(record.given):
            raise ColdStart(obstacle)
        if compared.removed:
            where = given.files_gone(record.given) or "later rows have their ids" * self.manifest.input.latest_by_id
            raise ColdStart(f"{counted(compared.removed, 'row was', 'rows were')} changed or removed: {where}")
        if not compared.added.parts:
            raise ColdStart("no training rows were added")
        if record.warm_starts >= self.policy.warm_starts:
            raise ColdStart(f"store.warm_starts allows {self.policy.warm_starts} in a row")
        old, its_files = read_checkpoint(self.files, version, self.runner.work)
        if earlier is None:
            raise ColdStart(f"the list of the rows of version {version.number} is damaged")
        kept, validation = self._hold_back(compared, earlier, earlier.share)
        embedder = Embedder(self.runner, old.parts["encoder"], old.embedded) if "encoder" in old.parts else None
        self.side_info = replace(self.side_info, embedder=embedder)
        try:
            fitted = warm_fit(self.runner, old, compared.added, validation, self.manifest.model, kept.share, embedder)
            model = self._save(fitted)
        except DamagedFileError as error:
            if error.url not in its_files:
                raise
            raise ColdStart(f"the checkpoint is incomplete: {error}") from error
        reason = f"{compared.added.rows:,} rows were added to those of version {version.number}"
        return _Trained(fitted, model, kept, reason, record.warm_starts + 1)

    def _earlier_vectors(self) -> VectorTables:
        """Find the embeddings that the current version keeps, and any that a failed warm start has added."""
        if self.side_info.embedder:
            return self.side_info.embedder.earlier + self.side_info.embedder.new
        with suppress(ColdStart):
            if self.current:
                return read_checkpoint(self.files, self.current, self.runner.work)[0].embedded
        return []

    def _with_vectors(self, trained: _Trained) -> Fitted:
        """Add the embeddings that the next run can use: those of all the rows, and after a full run no others."""
        embedder = self.side_info.embedder
        if not embedder:
            return trained.fitted
        tables = embedder.earlier + embedder.new if trained.warm_starts else embedder.made
        return replace(trained.fitted, embedded=tables)

    def _hold_back(
        self, compared: Comparison, earlier: KeptRows | None, share: float
    ) -> tuple[KeptRows, Parsed | None]:
        """Collect the rows that the new version keeps, and give them with the validation rows that it may use."""
        held = hold_back(self.runner, [part.file for part in compared.rows.parts], share)
        validation = self.rows.get("validation")
        if validation and share:
            validation = without_held_back(self.runner, validation, held + (earlier.held if earlier else []))
        return KeptRows(share, held, compared.ledger), validation

    def _save(self, fitted: Fitted) -> SavedModel:
        return save(self.runner, fitted, self.files.url(self.draft.model), self.options)

    def _judge(self, gate: Gate, earlier: KeptRows | None) -> Verdict:
        if self.current is None:
            return gate.unjudged("it is the first version")
        url = self.files.url(self.current.model)
        record = self.record
        recorded_share = record.gate_share if record else None
        share = earlier.share if earlier else recorded_share
        layout = record.layout if record else None
        shortfalls = record.shortfalls_under(self.policy.margin) if record else {}
        try:
            require_description(url)
            model = replace(open_model(url)[0], renaming=self.rows["train"].renaming)
            return gate.judge(Current(model, earlier, share, layout, shortfalls))
        except DamagedFileError as error:
            if not error.url.startswith(f"{url}/"):
                raise
            self.runner.note(f"the current version cannot serve, so it is replaced without a comparison: {error}")
            return gate.unjudged(f"the model of version {self.current.number} is damaged")

    def _write_run(self, model: SavedModel, verdict: Verdict) -> None:
        """Leave beside the model what `ecoc train` would."""
        measured: dict[str, Any] = {
            "seconds": self.seconds["parse"] + self.seconds["train"],
            "skipped_rows": self.rows["train"].skipped,
        }
        for name, key in (("gate", "validation"), ("test", "test")):
            if name in verdict.scores:
                measured[key] = verdict.scores[name]["new"]
        measured |= {"stages": self.runner.stages(), "notes": self.runner.notes}
        write_record(model.url, measured, self.manifest.model.max_size)

    def _lap(self, name: str) -> None:
        now = time.perf_counter()
        self.seconds[name] = self.seconds.get(name, 0) + now - self._since
        self._since = now


def write_checkpoint(files: DocumentFolder, version: Version, runner: Runner, fitted: Fitted) -> None:
    """Store what a warm start needs. Work files have relative names in it, so that a store can move.

    The run's parsed rows are kept too, so that no later run parses those files again.
    """
    needed = {f"parse/{key}" for key, task in runner.lineage.tasks.items() if task.stage == "parse"}

    def relative(url: str) -> str:
        needed.add(name := url.removeprefix(f"{runner.work}/"))
        return name

    lasting = Fitted(fitted.parts, fitted.facts, fitted.checkpoint, embedded=fitted.embedded)
    if fitted.checkpoint:
        runner.keep(lasting)
        runner.require(urls_in(lasting))
    stored = _with_urls(_FITTED.dump_python(lasting, mode="json"), relative) if fitted.checkpoint else None
    files.write(version.checkpoint, StoredCheckpoint(written_by=__version__, work=sorted(needed), fitted=stored))


def read_checkpoint(files: DocumentFolder, version: Version, work: str) -> tuple[Fitted, set[str]]:
    """What was fitted, and the URLs of its files."""
    try:
        stored = files.read(version.checkpoint, StoredCheckpoint)
        if stored is None:
            raise ColdStart(f"version {version.number} has no checkpoint")
        if stored.written_by != __version__:
            raise ColdStart(f"the checkpoint was written by dask-ecoc {stored.written_by}")
        if stored.fitted is None:
            raise ColdStart("this kind of model is always trained afresh")
        fitted = _FITTED.validate_python(_with_urls(stored.fitted, lambda name: f"{work}/{name}"))
    except (StorageError, ValidationError) as error:
        raise ColdStart(f"the checkpoint of version {version.number} cannot be read") from error
    return fitted, {f"{work}/{name}" for name in stored.work if not name.startswith("parse/")}


def _with_urls(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, list):
        return [_with_urls(item, change) for item in value]
    if isinstance(value, dict):
        return {key: change(item) if key == "url" else _with_urls(item, change) for key, item in value.items()}
    return value
