"""`fadecast export --out DIR`: write the current fade model as a LiteRT file."""

import argparse
import json
from pathlib import Path

from fadecast.jobs.cli.terminal import redirect_output, report_progress
from fadecast.schemas.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument("--out", type=Path, default=".", metavar="DIR", help="the folder to write to (default: here)")


def run(args: argparse.Namespace, settings: Settings) -> None:
    """Write the model's `.tflite` file, and a JSON file that describes its inputs and outputs. Print their paths."""
    from fadecast.jobs.fade.migration import open_model
    from fadecast.jobs.lake import Lake
    from fadecast.jobs.models.registry import Registry

    lake = Lake.of(settings).require().snapshot()
    version = Registry.of(lake, settings).require_current()
    model = open_model(lake, settings, version, report_progress)
    with redirect_output(settings.home / "logs" / "tensorflow.log"):
        from fadecast.lstm.fade.export import export_litert

        flatbuffer, description = export_litert(model)
    args.out.mkdir(parents=True, exist_ok=True)
    content_by_suffix = {"tflite": flatbuffer, "json": json.dumps(description, indent=1).encode()}
    for suffix, content in content_by_suffix.items():
        path = args.out / f"fadecast-model-{version}.{suffix}"
        path.write_bytes(content)
        print(path)
