"""A lab's life models, one for each unit and kind of test, and which of them answers for a part of a use."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from fadecast.jobs.decisions.experiment import Experiment, has_life_evidence
from fadecast.jobs.decisions.life_model import LifeModel, Priors
from fadecast.jobs.decisions.lives import CellLife
from fadecast.schemas.ages import AGES, CYCLE_UNITS
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings.use import CYCLING_CONDITIONS, Use


class LifeModels:
    """Sorts a lab's cells into experiments, and fits the model of each when it is first needed."""

    def __init__(self, cells: Sequence[CellLife], priors: Priors | None = None) -> None:
        """Build an experiment for each unit and kind of test. `priors` default to the shipped ones."""
        by_kind = defaultdict(list)
        for cell in filter(has_life_evidence, cells):
            by_kind[cell.test_kind, cell.unit].append(cell)

        def preference(kind: tuple[str, str]) -> tuple[str, bool, int, str]:
            """Return a sort key: cycled before stored, then days last, and otherwise the commonest unit first."""
            test_kind, unit = kind
            return test_kind, unit == "days", -len(by_kind[kind]), unit

        kinds = sorted(by_kind, key=preference)
        self._priors = priors or Priors()
        self.experiments = [Experiment(by_kind[kind], self._priors.readings_weight) for kind in kinds]
        self.chemistries = {cell.chemistry for kind in kinds for cell in by_kind[kind]}
        self._fitted: dict[Experiment, LifeModel] = {}

    def fitted(self, experiment: Experiment) -> LifeModel:
        """Return the model of one of the experiments, fitting it on the first call."""
        if experiment not in self._fitted:
            self._fitted[experiment] = LifeModel(experiment, self._priors)
        return self._fitted[experiment]

    def with_varied_conditions(self) -> Iterator[LifeModel]:
        """Yield the fitted model of each experiment whose cells were tested at more than one value of a condition."""
        return (self.fitted(experiment) for experiment in self.experiments if experiment.varied_ranges)

    def find(self, unit: str, test_kind: str | None) -> LifeModel | None:
        """Return the model of the cells with this unit of life and kind of test, or None if there are no such cells.

        A `test_kind` of None, as in the rows of `effects` that release 0.2 stored, matches either kind.
        """
        matching = (each for each in self.experiments if each.unit == unit and test_kind in (None, each.test_kind))
        experiment = next(matching, None)
        return self.fitted(experiment) if experiment else None

    def for_part(self, part: Use) -> LifeModel:
        """Return the life model for one set of operating conditions: that of cycled cells, or that of stored cells.

        The part's conditions and the unit of its yearly amount decide which. Raises `UsageError` if no cells had a
        suitable kind of test and unit of life.
        """
        cycled = [each for each in self.experiments if not each.is_stored]
        stored = [each for each in self.experiments if each.is_stored]
        if part.per_year and part.per_year.unit != "days":
            return self.fitted(_experiment_counting_in(part.per_year.unit, cycled))
        if part.per_year:
            cycled = [each for each in cycled if each.unit == "days"]

        if part.storage_soc is not None:
            is_at_rest = True
            candidates = stored + [each for each in cycled if "storage_soc" in each.ranges]
        elif part.has_cycling_conditions:
            is_at_rest = False
            # A part in days may repeat the C-rates of the use's other parts and still be rest, so storage may answer.
            candidates = cycled + [each for each in stored if part.per_year or _declares_cycling(each)]
        elif part.per_year:
            is_at_rest = True
            candidates = stored + [each for each in cycled if not _declares_cycling(each)]
        else:
            is_at_rest = False
            candidates = cycled + stored
        if not candidates:
            raise UsageError(_no_model_message(is_at_rest or bool(part.per_year)))
        return self.fitted(candidates[0])


def _declares_cycling(experiment: Experiment) -> bool:
    """Return whether an experiment's cells declare any condition of cycling, such as a C-rate."""
    return any(name in experiment.ranges for name in CYCLING_CONDITIONS)


def _experiment_counting_in(unit: str, cycled: Sequence[Experiment]) -> Experiment:
    """Return the first of the `cycled` experiments whose lives are counted in this unit.

    Failing that, cycles and equivalent full cycles stand in for each other. Raises `UsageError` if there is none.
    """
    if not cycled:
        raise UsageError(_no_model_message(is_at_rest=False))
    matching = [experiment for experiment in cycled if experiment.unit == unit]
    if unit in CYCLE_UNITS:
        matching += [experiment for experiment in cycled if experiment.unit in CYCLE_UNITS]
    if matching:
        return matching[0]
    lab_unit = cycled[0].unit
    raise UsageError(
        f"The cycled cells' lives are in {AGES[lab_unit].words}, so `{unit}_per_year` cannot be set against them. "
        f"Give `{lab_unit}_per_year`, or forecast with `unit` set to {unit}."
    )


def _no_model_message(is_at_rest: bool) -> str:
    """Return the error message for a use at rest with no stored cells, or a cycling one with no cycled cells."""
    if is_at_rest:
        return "No cell in storage has a life yet, measured or forecast, so nothing tells life at rest."
    return "No cycling cell has a life yet, measured or forecast, so nothing tells life in cycling."
