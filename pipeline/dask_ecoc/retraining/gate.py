"""The promotion gate: score a new version and the current one on the same rows, count lost classes, and judge."""

from dataclasses import dataclass, field
from math import sqrt
from typing import Any

from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.dataset.side_information import SideInformation
from dask_ecoc.jobs.evaluate.job import evaluate
from dask_ecoc.jobs.saved_model import SavedModel
from dask_ecoc.model import folder
from dask_ecoc.model.classes import Labels
from dask_ecoc.retraining.kept_rows import KeptRows, judging_rows, sample_rows
from dask_ecoc.retraining.losses import disagreements, find_lost_classes
from dask_ecoc.retraining.successors import note_successors
from dask_ecoc.retraining.versions import Shortfalls
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.settings.manifest import StoreSettings

Metrics = dict[str, Any]
Scores = dict[str, dict[str, Metrics]]  # by rows ("gate", "earlier", "test"), then by model ("new", "current")

# Several labels are judged by both, since an export that has lost all but one label of each row keeps its top-1.
_MEASURES = {"top1": "top-1", "row_f1": "mean F1"}
_ENOUGH_ROWS = 30  # with fewer held-back rows of the current version, a sample of the input is tried too
_COLLAPSE = 0.5  # a loss of this share of the expected accuracy
_SIGN_TEST = 1.645  # standard errors, which luck alone exceeds one time in twenty
_FAR_FEWER_ROWS, _FAR_MORE_CLASSES = 0.75, 2
_LEAST_RIGHT = 5  # rows that must be expected to be right, for a collapse to be more than chance


@dataclass(frozen=True)
class Verdict:
    scores: Scores
    objection: str | None = None  # why the new version may not be promoted
    unjudged: str | None = None  # why it may be, without a comparison on rows that it has not learned
    lost_classes: int | None = None
    shortfalls: Shortfalls = field(default_factory=dict)


@dataclass(frozen=True)
class Current:
    """The version to beat."""

    model: SavedModel
    kept: KeptRows | None
    share: float | None  # of its rows, which it held back; None if that is not known
    layout: str | None  # likewise
    shortfalls: Shortfalls


@dataclass(frozen=True)
class Gate:
    """Judges one new version."""

    runner: Runner
    policy: StoreSettings
    model: SavedModel
    kept: KeptRows
    train: Parsed
    added: Parsed  # those of the rows that the current version lacks
    test: Parsed | None
    side_info: SideInformation

    def unjudged(self, reason: str) -> Verdict:
        """Let the new version pass, with its scores alone."""
        return Verdict(self._scores_alone(), unjudged=reason)

    def judge(self, current: Current) -> Verdict:
        """Compare the new version with the current one."""
        margin = self.policy.margin
        retired = list(self.policy.retired)
        loss = self.runner.result(self.runner.submit(find_lost_classes, current.model, self.model, retired))
        self._note_changes_of_size(current)
        if loss.not_gone:
            self.runner.note(f"retired classes that still have rows are still predicted: {', '.join(loss.not_gone)}")
        if _columns(current.model) != _columns(self.model) or current.layout not in (None, str(self.train.layout)):
            unlike = "it reads other columns or features than the current version, so the two cannot be compared"
            return Verdict(self._scores_alone(), unlike, lost_classes=loss.classes)

        note_successors(self.runner, current.model, self.model, self.side_info.embedded(self.added))
        judges, surely_unlearned = self._judges(current)
        scores = self._score({"new": self.model, "current": current.model}, judges)
        bars = scores if surely_unlearned else self._without_flattery(scores, current)
        why = loss.objection(margin, current.shortfalls)
        losses = loss.net_shares()
        for measure in _MEASURES if self.train.multi_label else ["top1"]:
            why = why or objection(self._beyond_chance(bars, judges, current, measure), margin, measure)
            why = why or creeping_loss(bars, current.shortfalls, margin, measure)
            for name, both in bars.items():
                losses[f"{name} {measure}"] = both["current"][measure] - both["new"][measure]
        shortfalls = added_up(current.shortfalls, losses)
        why = why or self._unlearnable(scores)
        if not why and judges["earlier"].rows < _ENOUGH_ROWS:
            why = self._collapse(current)
        if why or scores:
            return Verdict(scores, why, lost_classes=loss.classes, shortfalls=shortfalls)
        cause = "the input is too small to hold back a row" if self.kept.share else "gate_share = 0 holds back no row"
        unjudged = f"{cause}, and there is no test input"
        return Verdict(scores, unjudged=unjudged, lost_classes=loss.classes, shortfalls=shortfalls)

    def _judges(self, current: Current) -> tuple[dict[str, Parsed], bool]:
        """Pick the rows to compare on, and tell whether the current version is sure not to have learned them."""
        models = [self.model, current.model]
        share = min(self.kept.share, current.share or 0)
        fair = judging_rows(self.runner, self.kept.held, models, share)
        earlier = current.kept.held if current.kept else []
        held = {
            "gate": fair if fair.parts else judging_rows(self.runner, self.kept.held, models, self.kept.share),
            "earlier": judging_rows(self.runner, earlier, models, share, shared_classes=True),
        }
        judges = {name: self.side_info.embedded(rows) for name, rows in held.items()} | {
            "test": self.test or Parsed([])
        }
        return judges, bool(current.kept and fair.parts)

    def _without_flattery(self, scores: Scores, current: Current) -> Scores:
        """Where the current version scores as if it had learned the gate's rows, use its own validation instead."""
        own = _own_validation(current.model)
        if not own or "gate" not in scores:
            return scores
        now = scores["gate"]["current"]
        noise = 2 * sqrt(own["top1"] * (1 - own["top1"]) * (1 / own["rows"] + 1 / now["rows"]))
        if now["top1"] <= own["top1"] + noise:
            return scores
        bar = own["top1"] - noise
        self.runner.note(
            f"the current version seems to have learned the gate's rows, so its top-1 counts as {bar:.2%}: "
            "what it had on its own validation rows, less two standard errors"
        )
        return scores | {"gate": scores["gate"] | {"current": now | {"top1": bar}}}

    def _beyond_chance(self, scores: Scores, judges: dict[str, Parsed], current: Current, measure: str) -> Scores:
        """Leave out the held-back rows on which a loss above the margin could be mere luck. Test rows always count."""
        kept = dict(scores)
        for name in sorted(scores.keys() - {"test"}):
            if why := objection({name: scores[name]}, self.policy.margin, measure):
                lost, gained = disagreements(self.runner, current.model, self.model, judges[name], measure)
                if lost - gained <= _SIGN_TEST * sqrt(lost + gained):
                    self.runner.note(f"{why}; with {lost:,} rows lost and {gained:,} gained, that may be chance")
                    del kept[name]
        return kept

    def _unlearnable(self, scores: Scores) -> str | None:
        """Look for wrong labels, on which both versions fail. Rows that have only drifted can be learned.

        Added rows may have been picked for being hard, so they fail only if their labels are not in the top ten.
        """
        if not scores.keys() >= {"gate", "earlier"}:
            return None
        suspects = [
            ("much of the input seems mislabelled", "top1", 1.0),
            ("the added rows seem mislabelled or blank", "top10", self.added.rows / self.train.rows),
        ]
        new = scores["gate"]["new"]
        for fault, measure, share in suspects:
            usual = scores["earlier"]["current"][measure]
            both = _agreement(scores["gate"]["current"], measure), (new[measure], new["rows"])
            if all(self._has_collapsed(right, usual, rows, share) for right, rows in both):
                title = measure.replace("top", "top-")
                return (
                    f"{fault}: on {new['rows']:,} gate rows its {title} is {new[measure]:.2%}, "
                    f"and the current version's, which was {usual:.2%}, has fallen likewise"
                )
        return None

    def _note_changes_of_size(self, current: Current) -> None:
        """Remark on what a broken export does too, but which need not make a model worse."""
        old, new = (folder.read_description(each.url)["facts"] for each in (current.model, self.model))
        if new["rows"] < _FAR_FEWER_ROWS * old["rows"]:
            self.runner.note(f"the input has shrunk from {old['rows']:,} to {new['rows']:,} rows; is it cut short?")
        if self.train.multi_label:
            before, now = (_labels_a_row(each) for each in (current.model, self.model))
            if now < _FAR_FEWER_ROWS * before:
                self.runner.note(f"the labels a row have fallen from {before:.2f} to {now:.2f}; are some missing?")
        if new["classes"] > _FAR_MORE_CLASSES * old["classes"]:
            self.runner.note(
                f"the classes have grown from {old['classes']:,} to {new['classes']:,}; are they all meant?"
            )

    def _collapse(self, current: Current) -> str | None:
        """Look for a gross failure on a sample of the input. Both may have learned it, so passing shows nothing."""
        models = {"new": self.model, "current": current.model}
        scores = self._score(models, {"sampled": self.side_info.embedded(sample_rows(self.runner, self.train))})
        if not scores:
            return None
        new = scores["sampled"]["new"]
        old = scores["sampled"]["current"]
        own = _own_validation(current.model)
        agreeing, known = _agreement(old)
        if own and self._has_collapsed(agreeing, own["top1"], known):
            return (
                f"the input's labels seem shuffled or shifted: the current version agrees with {agreeing:.2%} of "
                f"{known:,} rows of its classes, but had a top-1 of {own['top1']:.2%} on its own"
            )
        if self._has_collapsed(new["top1"], old["top1"], new["rows"]):
            return objection(scores, self.policy.margin)
        return None

    def _has_collapsed(self, right: float, expected: float, rows: int, share: float = 1) -> bool:
        """Whether accuracy is as low as if a `share` of the rows had collapsed, and lower by more than the margin."""
        at_stake = share * expected
        return expected - right > max(_COLLAPSE * at_stake, self.policy.margin) and at_stake * rows >= _LEAST_RIGHT

    def _scores_alone(self) -> Scores:
        held = judging_rows(self.runner, self.kept.held, [self.model], self.kept.share)
        return self._score(
            {"new": self.model}, {"gate": self.side_info.embedded(held), "test": self.test or Parsed([])}
        )

    def _score(self, models: dict[str, SavedModel], judges: dict[str, Parsed]) -> Scores:
        """Measure each model on each set of rows that is not empty. A worker loads each model only once."""
        scores: Scores = {name: {} for name, rows in judges.items() if rows.parts}
        for which, model in models.items():
            for name, both in scores.items():
                both[which] = evaluate(self.runner, model, judges[name])
        return scores


def objection(scores: Scores, margin: float, measure: str = "top1") -> str | None:
    """Why the new version may not replace the current one, if it may not."""
    for name, both in scores.items():
        new = both["new"]
        current = both.get("current")
        if current and round(current[measure] - new[measure], 12) > margin:
            return _compared(name, both, measure)
    return None


def creeping_loss(scores: Scores, shortfalls: Shortfalls, margin: float, measure: str) -> str | None:
    """Object to a loss that is too large together with those of the versions before.

    The best version is no longer there to be compared row by row, so chance is reckoned as for two samples.
    """
    for name, both in scores.items():
        new, current = both["new"][measure], both["current"][measure]
        before = shortfalls.get(f"{name} {measure}", 0)
        best = min(current + before, 1)
        error = 0 if name == "test" else sqrt((best * (1 - best) + new * (1 - new)) / both["new"]["rows"])
        if before and new < current and round(before + current - new, 12) > max(margin, _SIGN_TEST * error):
            return f"{_compared(name, both, measure)}, and the versions before it have already lost {before:.2%}"
    return None


def added_up(shortfalls: Shortfalls, losses: dict[str, float]) -> Shortfalls:
    """Add one version's losses. A gain makes up for earlier losses, but is not saved up for later ones."""
    return shortfalls | {name: max(shortfalls.get(name, 0) + loss, 0) for name, loss in losses.items()}


def _compared(name: str, both: dict[str, Metrics], measure: str) -> str:
    rows = "rows that the current version held back" if name == "earlier" else f"{name} rows"
    return (
        f"its {_MEASURES[measure]} on {both['new']['rows']:,} {rows} is {both['new'][measure]:.2%}, "
        f"against the current version's {both['current'][measure]:.2%}"
    )


def headlines(scores: Scores) -> Scores:
    kept = ("rows", "top1", "top5", "top10", "macro_top1", "calibration_error", "row_f1", "micro_f1", "precision_at_5")
    return {
        name: {which: {key: metrics[key] for key in kept if key in metrics} for which, metrics in both.items()}
        for name, both in scores.items()
    }


def _agreement(metrics: Metrics, measure: str = "top1") -> tuple[float, int]:
    """Give a model's accuracy on the rows whose class it has, and their number."""
    known = metrics["rows"] - metrics["unseen_label_rows"]
    return metrics[measure] * metrics["rows"] / max(known, 1), known


def _own_validation(model: SavedModel) -> Metrics | None:
    """The rows and top-1 that a model's training measured, unless it had no validation rows."""
    validation = folder.read_description(model.url)["facts"].get("validation", {})
    return validation if validation.get("rows") else None


def _labels_a_row(model: SavedModel) -> float:
    classes = folder.read_classes(model.url)
    return int(classes.own_rows.sum()) / max(classes.rows, 1) if isinstance(classes, Labels) else 1


def _columns(model: SavedModel) -> dict[str, Any]:
    saved = folder.read_description(model.url)["facts"]["input"]
    return {name: value for name, value in saved.items() if name not in ("weight_column", "label_separator")}
