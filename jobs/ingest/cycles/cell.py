"""The record that `build_cell` returns."""

from dataclasses import dataclass, field

from fadecast.jobs.ingest.cycles.overlap import RevisedLog
from fadecast.jobs.ingest.cycles.soh_basis import HealthBasis
from fadecast.jobs.ingest.declaration import DeclaredValues, as_columns
from fadecast.jobs.ingest.findings import Finding
from fadecast.jobs.ingest.source import Source
from fadecast.schemas.ages import LifeUnit, TestKind
from fadecast.schemas.arrays import Frame
from fadecast.schemas.contract import Row


@dataclass(frozen=True)
class BuiltCell:
    """All that the lake holds of one cell, except its samples."""

    cell_id: str
    declared: DeclaredValues
    """Its values from `cells.csv`, or else from its per-cycle tables, with its latest channel."""
    health: HealthBasis
    reuse_reason: str | None
    test_kind: TestKind
    counted_in: LifeUnit | None
    cycle_count: int
    cycles_hash: str
    cycles: Frame = field(default_factory=dict)
    curves: Frame = field(default_factory=dict)
    incremental_capacity: Frame = field(default_factory=dict)
    sources: tuple[Source, ...] = ()
    """Its sources as they stand after being compared with each other."""
    revised_logs: tuple[RevisedLog, ...] = ()
    """The logs whose samples must be stored anew, since their overlap with the others has changed."""
    findings: tuple[Finding, ...] = ()

    def as_row(self) -> Row:
        """Return the cell's row of the table `cells`."""
        return {
            **as_columns(self.declared),
            "cell_id": self.cell_id,
            "state": self.declared.get("state", "active"),
            "nominal_capacity_ah": self.health.nominal_ah,
            "nominal_basis": self.health.nominal_basis,
            "eol_reference": self.health.eol_reference or self.declared.get("eol_reference"),
            "soh_basis": self.health.soh_basis,
            "soh_basis_reason": self.health.reason,
            "reuse_reason": self.reuse_reason,
            "test_kind": self.test_kind,
            "counted_in": self.counted_in,
            "cycle_count": self.cycle_count,
            "cycles_hash": self.cycles_hash,
        }
