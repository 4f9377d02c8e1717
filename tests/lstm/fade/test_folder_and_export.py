import json
from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from fadecast.lstm.fade.export import export_litert
from fadecast.lstm.fade.folder import from_files, to_files
from fadecast.lstm.fade.forecast import forecast
from fadecast.lstm.fade.gateway import gateway_inputs
from fadecast.lstm.fade.model import FadeModel
from fadecast.lstm.fade.pool import SiblingPool
from fadecast.schemas.errors import FadecastError
from tests.lstm.fade.cells import fading, pool, trained

UNSEEN = fading("unseen", 450, until=0.6)


def test_a_folder_gives_back_the_same_model():
    model = trained().model
    reread = from_files(to_files(model))

    assert to_files(reread) == to_files(model)
    np.testing.assert_equal(*(forecast(own, [UNSEEN], pool())[0].soh for own in (reread, model)))


@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [
        ("weights.npy", lambda content: content[:-4] + b"\0\0\0\0", "checksum"),
        ("model.json", lambda content: content.replace(b'"LFP"', b'"NMC"'), "checksum"),
        ("model.json", lambda content: content[:100], "damaged"),
        ("model.json", lambda content: json.dumps(json.loads(content) | {"format_version": 5}).encode(), "format 5"),
    ],
)
def test_a_damaged_or_newer_folder_is_refused(name, spoil, cause):
    files = to_files(trained().model)
    with pytest.raises(FadecastError, match=cause):
        from_files(files | {name: spoil(files[name])})


@pytest.mark.parametrize("make", [lambda: trained().model, FadeModel], ids=["tuned", "prior"])
def test_the_litert_file_gives_the_rul_of_a_cell_without_siblings(make):
    model = make()
    flatbuffer, contract = export_litert(model)
    gateway = Interpreter(model_content=flatbuffer).get_signature_runner()

    for history in (short := fading("short", 120, until=0.6, labels={}), replace(short, channels={})):
        inputs = gateway_inputs(model, history)
        assert {name: list(array.shape) for name, array in inputs.items()} == {
            name: part["shape"] for name, part in contract["inputs"].items()
        }
        (expected,) = forecast(model, [history], SiblingPool())
        assert gateway(**inputs)["rul_cycles"][1] == pytest.approx(expected.rul_cycles[1], rel=0.08)
        assert (np.diff(gateway(**inputs)["rul_cycles"]) > 0).all()
