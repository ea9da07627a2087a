"""The tasks that make a dense model's parts from a solution: the decoder, the experts and the prototypes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from dask_ecoc.dataset.shards import Shard
from dask_ecoc.recipes.dense import experts, prototypes
from dask_ecoc.recipes.dense.blending import Factors, PrototypeWeights
from dask_ecoc.recipes.dense.discriminant import Decoder, fit_decoder
from dask_ecoc.recipes.dense.sampling import by_block, dealing_tasks, row_count, shard_groups, task_count
from dask_ecoc.recipes.dense.sizing import Form
from dask_ecoc.recipes.dense.solving import Basis, Solved, Solver
from dask_ecoc.recipes.shared.fitted import Fitted, PartFiles
from dask_ecoc.runtime.tasks import Pending
from dask_ecoc.storage.files import File


@dataclass(frozen=True)
class Design:
    """What validation rows have settled about a model. The same model can be made from any rows."""

    form: Form  # without the axes or the prototypes, if they did not help
    factors: Factors | None = None  # None in a recipe that has no experts
    own_units: bool = False  # distances to prototypes are in the features' own units, and not standardised
    prototypes: PrototypeWeights | None = None


class Draft(NamedTuple):
    """A model that validation rows have been through."""

    design: Design
    fitted: Fitted

    @property
    def top1(self) -> float | None:
        top1: float | None = self.fitted.facts["validation"].get("top1")
        return top1


class Steps:
    """Each method submits one step's tasks. The runner passes over those that were submitted before."""

    def __init__(self, solver: Solver, solved: Solved) -> None:
        self.runner, self.data, self.settings = solver.runner, solver.data, solver.settings
        self.solved = solved
        self._objective = solver.objective
        self._only_decodes = solver.code is not None  # a given code gets no experts and no prototypes
        self._reused: list[Any] = []  # what other forms, and the final model, are made from too

    def usual_form(self) -> Form:
        """The form to try first, which takes no account of a limit."""
        choice = self.solved.choice
        axes = count = 0
        if self.data.validation and not choice.flawless and not self._only_decodes:
            axes = self._expert_plan.axes
            count = self.prototype_count
        return Form.usual(choice.rank, axes, count, self.settings.quantise)

    def drafts(self, forms: list[Form], refining: bool = False) -> list[Draft]:
        """Settle the design of each form, and calibrate its draft."""
        designs = map(Design, forms) if self._only_decodes else self._designs(forms, refining)
        return [Draft(design, self.calibrated(self._parts(self.solved.draft, design))) for design in designs]

    def calibrated(self, parts: Pending[PartFiles]) -> Fitted:
        return self._objective.calibrated(self.runner, self.data, parts, self.settings.seed)

    def final(self, design: Design) -> PartFiles:
        """Make the model of all rows."""
        return self.runner.result(self._parts(self.solved.final, design))

    @property
    def prototype_count(self) -> int:
        table, width = self.data.classes, self.data.features.width
        return prototypes.prototype_count(table.count, width, table.rows, self.settings.least_rows)

    @cached_property
    def _expert_plan(self) -> experts.ExpertPlan:
        return self.runner.result(self.runner.submit(experts.plan_experts, self.data.classes, self.solved.choice.rank))

    @cached_property
    def _priors(self) -> File:
        blocks, balance = self.solved.final.blocks, self.settings.class_balance
        return self.runner.result(self._objective.priors(self.runner, self.data.classes, blocks, balance))

    def _trials(self, form: Form) -> tuple[Pending[Factors], dict[bool, Pending[PrototypeWeights]]]:
        """Find what a form's experts and prototypes gain on validation rows. The latter are by `own_units`."""
        submit, basis, validation = self.runner.submit, self.solved.draft, self.data.validation
        decoder = self._decoder(basis, form)
        factors = submit(experts.weigh_experts, decoder, self._shapes(basis, form), self._priors, validation)
        trials = {}
        if form.prototypes:
            earlier = [decoder.part, self._experts(basis, form, factors)]
            self._reused += earlier
            taken_from = self.data.classes if self.data.held_out and self._objective.classes_compete else None
            for own_units in (False,) if self.data.compressor else (True, False):
                part = self._prototypes(basis, form, own_units)
                trials[own_units] = submit(
                    prototypes.weigh_prototypes, earlier, part, self._priors, validation, taken_from
                )
        return factors, trials

    def _designs(self, forms: list[Form], refining: bool) -> Iterator[Design]:
        """Try each form, and keep what helped. With `refining`, coarse prototypes get more bits."""
        tried, _ = self.runner.result(([self._trials(form) for form in forms], self._reused))
        for form, (factors, trials) in zip(forms, tried):
            own_units = max(trials, key=lambda each: trials[each].gain, default=False)
            kept = form if factors.trust else replace(form, axes=0)
            if refining and trials and trials[own_units].too_coarse:
                yield from self._designs([replace(form, prototype_bits=2 * form.prototype_bits)], refining)
            elif trials and trials[own_units].gain > 0:
                yield Design(kept, factors, own_units, trials[own_units])
            else:
                yield Design(replace(kept, prototypes=0), factors)

    def _parts(self, basis: Basis, design: Design) -> Pending[PartFiles]:
        parts = {"decoder": self._decoder(basis, design.form).part}
        if design.factors:
            parts["experts"] = self._experts(basis, design.form, design.factors)
        if design.prototypes:
            part = self._prototypes(basis, design.form, design.own_units)
            parts["prototypes"] = self.runner.submit(prototypes.weighted_prototypes, part, design.prototypes)
        return parts

    def _decoder(self, basis: Basis, form: Form) -> Pending[Decoder]:
        bits = form.weight_bits, form.word_bits
        statistics = basis.scatter, basis.blocks, self.data.classes.count, self._objective
        self._reused.append(self.runner.submit(fit_decoder, basis.solution, form.rank, bits, *statistics))
        return self._reused[-1]

    def _experts(self, basis: Basis, form: Form, factors: Pending[Factors]) -> Pending[File]:
        return self.runner.submit(experts.gather_experts, self._shapes(basis, form), self._priors, factors)

    def _shapes(self, basis: Basis, form: Form) -> list[Pending[File]]:
        """Fit the experts, by block of classes. Outputs are dealt at the chosen rank, and so serve every lower one."""
        if not form.axes:
            return []
        submit, table, plan = self.runner.submit, self.data.classes, self._expert_plan
        rank, least = self.solved.choice.rank, self.settings.least_rows
        dealt = [
            submit(experts.deal_outputs, some, basis.solution, rank, table, plan)
            for some in self._dealers(basis, plan.rows * rank)
        ]
        decoder = self._decoder(basis, form)
        shapes = [
            submit(experts.fit_shapes, pieces, decoder, span, form.axes, form.axis_bits, least)
            for pieces, span in by_block(dealt, plan.bounds)
        ]
        self._reused += [shapes, dealt] if self.settings.max_size else [shapes]  # only a limit asks for other ranks
        return shapes

    def _prototypes(self, basis: Basis, form: Form, own_units: bool) -> Pending[File]:
        submit, table, features = self.runner.submit, self.data.classes, self.data.features
        plan = self.runner.result(
            submit(prototypes.plan_prototypes, table, features.width, form.prototypes, self.settings.least_rows)
        )
        dealt = [
            submit(prototypes.deal_features, some, table, plan)
            for some in self._dealers(basis, plan.rows * features.width)
        ]
        metric = submit(prototypes.find_metric, features.part if own_units else None, features.width)
        fitted = [
            submit(prototypes.fit_prototypes, pieces, span, plan, metric)
            for pieces, span in by_block(dealt, plan.bounds)
        ]
        part = submit(prototypes.join_prototypes, fitted, metric, form.prototype_bits)
        self._reused += [dealt, metric, fitted, part]
        return part

    def _dealers(self, basis: Basis, values: int) -> list[list[Shard]]:
        """Group the shards for tasks that deal so many values in all."""
        return [
            some
            for shards in (self.data.shards, basis.held_out)
            for some in shard_groups(
                shards, dealing_tasks(values * row_count(shards) / self.data.classes.memberships, task_count(shards))
            )
        ]
