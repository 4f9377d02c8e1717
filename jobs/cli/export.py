"""`fadecast export --out DIR`"""

import argparse
import json
from pathlib import Path

from fadecast.schemas.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=".", metavar="DIR", help="the folder to write to (default: here)")


def run(args: argparse.Namespace, settings: Settings) -> None:
    from fadecast.jobs.cli.terminal import chatter_to, report_progress
    from fadecast.jobs.fade.migration import open_model
    from fadecast.jobs.lake import Lake
    from fadecast.jobs.models.registry import Registry

    lake = Lake.of(settings).require().snapshot()
    version = Registry.of(lake, settings).require_current()
    model = open_model(lake, settings, version, report_progress)
    with chatter_to(settings.home / "logs" / "tensorflow.log"):
        from fadecast.lstm.fade.export import export_litert

        flatbuffer, contract = export_litert(model)
    args.out.mkdir(parents=True, exist_ok=True)
    for suffix, content in (("tflite", flatbuffer), ("json", json.dumps(contract, indent=1).encode())):
        path = args.out / f"fadecast-model-{version}.{suffix}"
        path.write_bytes(content)
        print(path)
