"""A corrected declaration, and a refusal that was no fault of the file."""

import errno
import sys
from unittest import mock

import pytest

from fadecast.jobs.ingest.parse.sheets import containers
from fadecast.schemas.tables.ingest import CELLS, FILES
from tests.cycler import bdf, fading, run
from tests.jobs.ingest.lab import IngestHome

LOG = run(fading(4))


def cycle_counts(lab):
    return dict(zip(lab.column(CELLS, "cell_id"), lab.column(CELLS, "cycle_count"), strict=True))


@pytest.mark.parametrize("typo", ["A00", "Z01"])
@pytest.mark.parametrize("dates", [",", "2024-05-01,", "2024-05-01,2024-06-01"])
def test_correcting_an_id_beside_a_channel_moves_the_logs(tmp_path, typo, dates):
    lab = IngestHome(tmp_path)
    lab.night({"ch1/log.csv": bdf(LOG[:200]), "cells.csv": f"cell_id,channel,from,until\n{typo},ch1,{dates}\n"})
    lab.night({"ch1/log.csv": bdf(LOG), "cells.csv": f"cell_id,channel,from,until\nA01,ch1,{dates}\n"})

    assert cycle_counts(lab) == {"A01": 4}


def test_a_cell_that_follows_another_on_its_channel_takes_only_its_own_logs(tmp_path):
    lab = IngestHome(tmp_path)
    lab.night({"ch1/1.csv": bdf(LOG), "cells.csv": "cell_id,channel,from\nA,ch1,\n"})
    later = run(fading(2), start="2024-07-02")
    lab.night({"ch1/2.csv": bdf(later), "cells.csv": "cell_id,channel,from\nB,ch1,2024-07-01\n"})

    assert cycle_counts(lab) == {"A": 4, "B": 2}


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left on device"), ImportError("No fastnda")])
def test_a_file_is_tried_again_when_the_machine_was_at_fault(tmp_path, error):
    lab = IngestHome(tmp_path)
    parquet = containers.Signature(b"PAR1")
    with mock.patch.dict(containers.BINARY_READERS, {parquet: ("Parquet file", mock.Mock(side_effect=error))}):
        lab.night({"a.parquet": bdf(LOG).to_parquet()})
    assert "damaged" not in lab.column(FILES, "reason")[0]

    lab.night({})

    assert cycle_counts(lab) == {"a": 4}


def test_a_biologic_file_is_tried_again_once_its_reader_is_installed(tmp_path):
    lab = IngestHome(tmp_path)
    with mock.patch.dict(sys.modules, {"galvani.BioLogic": None}):
        lab.night({"a.mpr": b"BIO-LOGIC MODULAR FILE\x1a"})

    assert lab.night({}) == ["a.mpr"]
    assert lab.night({}) == []  # It is damaged, which another night will not change.
