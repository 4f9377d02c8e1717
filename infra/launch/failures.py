"""Telling a lost peer, which another attempt may mend, from a worker's own error."""

import re
from dataclasses import dataclass

from fadecast.infra.launch.sockets import PeerLostError
from fadecast.schemas.errors import FadecastError

# TensorFlow uses the same few classes of error for a GPU's faults as for the network's, so only the text tells.
GPU_FAULT = re.compile(r"^.*(cuda|cudnn|cublas|nccl|dnn (library|implementation)|GPU_\d+_bfc).*$", re.I | re.M)
# An error that is raised inside a TensorFlow function comes out as TensorFlow's own, with its name in the text.
LOST_PEER = re.compile(rf"{PeerLostError.__name__}: (.*)")
LOST_COLLECTIVE = ("AbortedError", "CancelledError", "DeadlineExceededError", "UnavailableError")


@dataclass(frozen=True)
class Failure:
    what: str
    """Follows "Worker 3 "."""
    is_loss: bool
    """The worker or a peer was lost, so that another attempt may succeed."""


def as_failure(error: Exception) -> Failure:
    if isinstance(error, FadecastError):
        return Failure(f"failed: {error}", is_loss=False)
    kind = type(error).__name__
    text = f"{kind}: {error}"
    if lost := LOST_PEER.search(text):
        return Failure(f"lost touch with another ({lost[1]})", is_loss=True)
    if type(error).__module__.startswith("tensorflow"):
        # Indented lines quote the stack, whose paths and names may say anything.
        said = "\n".join(line for line in str(error).splitlines() if not line.startswith("  "))
        if fault := GPU_FAULT.search(said):
            fix = "Lower the batch" if kind == "ResourceExhaustedError" else "Check the driver with nvidia-smi"
            return Failure(f"failed on its GPU ({kind}: {fault[0].strip()}). {fix}.", is_loss=False)
        if kind in LOST_COLLECTIVE or "grpc" in said.lower():
            return Failure(f"lost touch with another ({kind})", is_loss=True)
    return Failure(f"failed: {text}", is_loss=False)
