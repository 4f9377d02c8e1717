import json
from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from lstm.fade.export import export_litert
from lstm.fade.folder import from_files, to_files
from lstm.fade.forecast import forecast
from lstm.fade.gateway import gateway_inputs
from schemas.errors import FadecastError
from tests.lstm.fade.cells import fading, trained

UNSEEN = fading("unseen", 450, until=0.6)


def test_a_folder_gives_back_the_same_model():
    model = trained().model
    reread = from_files(to_files(model))

    assert to_files(reread) == to_files(model)
    np.testing.assert_equal(forecast(reread, [UNSEEN])[0].soh, forecast(model, [UNSEEN])[0].soh)


@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [
        ("weights.npy", lambda content: content[:-4] + b"\0\0\0\0", "checksum"),
        ("model.json", lambda content: content.replace(b'"LFP"', b'"NMC"'), "checksum"),
        ("model.json", lambda content: content[:100], "damaged"),
        ("model.json", lambda content: json.dumps(json.loads(content) | {"format_version": 2}).encode(), "format 2"),
    ],
)
def test_a_damaged_or_newer_folder_is_refused(name, spoil, cause):
    files = to_files(trained().model)
    with pytest.raises(FadecastError, match=cause):
        from_files(files | {name: spoil(files[name])})


def test_the_litert_file_gives_the_published_rul():
    model = trained().model
    flatbuffer, contract = export_litert(model)
    gateway = Interpreter(model_content=flatbuffer).get_signature_runner()

    for history in (UNSEEN, UNSEEN.until(100), replace(UNSEEN, channels={})):
        inputs = gateway_inputs(model, history)
        assert {name: list(array.shape) for name, array in inputs.items()} == {
            name: part["shape"] for name, part in contract["inputs"].items()
        }
        assert gateway(**inputs)["rul_cycles"] == pytest.approx(forecast(model, [history])[0].rul_cycles, abs=0.51)
