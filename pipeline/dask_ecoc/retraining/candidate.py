"""Train a store's next version, from the current one's checkpoint where that can be, and put it to the gate."""

import platform
import time
from dataclasses import dataclass, field, replace
from importlib.metadata import version as installed
from typing import Any

from dask_ecoc.dataset.inputs import Parsed, parse_inputs
from dask_ecoc.errors import DamagedFileError
from dask_ecoc.jobs.saved_model import SavedModel, open_model
from dask_ecoc.jobs.train import fit, save, warm_fit
from dask_ecoc.model import folder
from dask_ecoc.model.store_state import Version
from dask_ecoc.recipes.shared.fitted import ColdStart, Fitted
from dask_ecoc.retraining import gate
from dask_ecoc.retraining.changes import Given, Sources
from dask_ecoc.retraining.checkpoint import read_checkpoint, write_checkpoint
from dask_ecoc.retraining.versions import Record, require_description
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.settings.manifest import Manifest, StoreSettings
from dask_ecoc.settings.reading import ReadOptions
from dask_ecoc.storage.documents import DocumentFolder
from dask_ecoc.version import __version__

_LIBRARIES = ("dask", "distributed", "numba", "numpy", "pyarrow", "scipy", "vowpalwabbit")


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
    seconds: dict[str, float] = field(default_factory=dict)
    _since: float = field(default_factory=time.perf_counter)

    def read(self, sources: Sources, given: Given) -> Given:
        """Parse every input. Files that an earlier version parsed cost only a look at their markers."""
        inputs = parse_inputs(self.runner, sources, self.manifest.input)
        self.options = inputs.options
        roles = {"train": inputs.train, "validation": inputs.validation, "test": inputs.test}
        self.rows = {role: rows for role, rows in roles.items() if rows}
        self._lap("parse")
        parts = {role: [part.file.checksum for part in rows.parts] for role, rows in self.rows.items()}
        return given.model_copy(update={"parts": parts})

    def train(self, run: str, given: Given) -> Record:
        """Write the draft's model and checkpoint, and return its record."""
        try:
            fitted, model, facts = self._warm(given)
        except ColdStart as reason:
            self.runner.note(f"a full run, because {reason}")
            fitted, model, facts = self._full(str(reason))
        write_checkpoint(self.files, self.draft, self.runner, fitted)
        self._lap("train")
        scores, objection = self._judge(model, facts["gate_share"])
        self._lap("gate")
        measured: dict[str, Any] = {
            "seconds": self.seconds["parse"] + self.seconds["train"],
            "skipped_rows": self.rows["train"].skipped,
        }
        measured |= {"validation" if name == "gate" else name: both["new"] for name, both in scores.items()}
        folder.write_run(model.url, measured | {"stages": self.runner.stages(), "notes": self.runner.notes})
        return Record(
            run=run,
            given=given,
            layout=str(self.rows["train"].layout),
            libraries={"python": platform.python_version(), "dask-ecoc": __version__}
            | {name: installed(name) for name in _LIBRARIES},
            parent=self.current.number if self.current else None,
            rows=fitted.facts["rows"],
            classes=fitted.facts["classes"],
            seconds=self.seconds,
            metrics=gate.headlines(scores),
            objection=objection,
            **facts,
        )

    def _full(self, reason: str) -> tuple[Fitted, SavedModel, dict[str, Any]]:
        train = self.rows["train"]
        share = self.policy.gate_share
        share = gate.default_share(train.rows) if share is None else share
        fitted = fit(self.runner, train, self.rows.get("validation"), self.manifest.model, share)
        return fitted, self._save(fitted), {"start": "full", "reason": reason, "warm_starts": 0, "gate_share": share}

    def _warm(self, given: Given) -> tuple[Fitted, SavedModel, dict[str, Any]]:
        if self.current is None:
            raise ColdStart("the store has no version yet")
        version = self.current
        record = self.record
        train = self.rows["train"]
        if record is None:
            raise ColdStart(f"the record of version {version.number} is damaged")
        if given.repeats(record.given):
            raise ColdStart(f"the model of version {version.number} is damaged")
        if obstacle := given.obstacle(record.given):
            raise ColdStart(obstacle)
        if record.warm_starts >= self.policy.warm_starts:
            raise ColdStart(f"store.warm_starts allows {self.policy.warm_starts} in a row")
        old, its_files = read_checkpoint(self.files, version, self.runner.work)
        added = replace(train, parts=[train.parts[place] for place in given.added_parts(record.given)])
        try:
            validation = self.rows.get("validation")
            fitted = warm_fit(self.runner, old, added, validation, self.manifest.model, record.gate_share)
            model = self._save(fitted)
        except DamagedFileError as error:
            if error.url not in its_files:
                raise
            self.runner.drop_unfinished()
            raise ColdStart(f"the checkpoint is incomplete: {error}") from error
        reason = f"{added.rows:,} rows were added to those of version {version.number}"
        facts = {"reason": reason, "warm_starts": record.warm_starts + 1, "gate_share": record.gate_share}
        return fitted, model, {"start": "warm", **facts}

    def _save(self, fitted: Fitted) -> SavedModel:
        return save(self.runner, fitted, self.files.url(self.draft.model), self.options)

    def _judge(self, model: SavedModel, share: float) -> tuple[gate.Scores, str | None]:
        """The scores, and why the new version may not be promoted, if it may not."""
        alone = {"new": model}
        if self.current is None:
            return gate.score(self.runner, alone, self.rows, share), None
        url = self.files.url(self.current.model)
        record = self.record
        unlearned = min(share, record.gate_share) if record else 0  # without its record, only test rows can judge
        try:
            require_description(url)
            current = open_model(url)[0]
            if _columns(current) != _columns(model) or (record and record.layout != str(self.rows["train"].layout)):
                unlike = "it reads other columns or features than the current version, so the two cannot be compared"
                return gate.score(self.runner, alone, self.rows, share), unlike
            scores = gate.score(self.runner, alone | {"current": current}, self.rows, unlearned)
        except DamagedFileError as error:
            if not error.url.startswith(f"{url}/"):
                raise
            self.runner.drop_unfinished()
            self.runner.note(f"the current version cannot serve, so it is replaced without a comparison: {error}")
            return gate.score(self.runner, alone, self.rows, share), None
        if not scores:
            self.runner.note("no rows are held back and there is no test input, so the versions were not compared")
        return scores, gate.objection(scores, self.policy.margin)

    def _lap(self, name: str) -> None:
        now = time.perf_counter()
        self.seconds[name] = self.seconds.get(name, 0) + now - self._since
        self._since = now


def _columns(model: SavedModel) -> dict[str, Any]:
    saved = folder.read_description(model.url)["facts"]["input"]
    return {name: value for name, value in saved.items() if name != "weight_column"}
