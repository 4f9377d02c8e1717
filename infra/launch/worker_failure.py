"""Classifying a worker's failure: a lost peer is worth another attempt, and an error in the worker itself is not."""

import re
from dataclasses import dataclass

from fadecast.infra.launch.sockets import PeerLostError
from fadecast.schemas.errors import FadecastError

# TensorFlow raises the same few classes of error for a GPU's faults as for the network's, so only the text tells.
GPU_FAULT_LINE = re.compile(r"^.*(cuda|cudnn|cublas|nccl|dnn (library|implementation)|GPU_\d+_bfc).*$", re.I | re.M)
# An error that is raised inside a TensorFlow function comes out as TensorFlow's own, with its name in the text.
LOST_PEER_TEXT = re.compile(rf"{PeerLostError.__name__}: (.*)")
# What TensorFlow's collectives raise when a peer has gone.
LOST_COLLECTIVE_ERRORS = ("AbortedError", "CancelledError", "DeadlineExceededError", "UnavailableError")


@dataclass(frozen=True)
class WorkerFailure:
    """The outcome of a worker that did not finish its job."""

    description: str
    """What happened. A worker reports a phrase that can follow its name, as in "Worker 3 was killed"."""
    is_retryable: bool
    """Whether the worker or a peer was lost, so that another attempt may succeed."""


def classify_error(error: Exception) -> WorkerFailure:
    """Return the failure that an exception in a worker amounts to: a lost peer, a GPU fault or another error."""
    if isinstance(error, FadecastError):
        return WorkerFailure(f"failed: {error}", is_retryable=False)
    error_name = type(error).__name__
    text = f"{error_name}: {error}"
    if lost_peer := LOST_PEER_TEXT.search(text):
        return WorkerFailure(f"lost touch with another ({lost_peer[1]})", is_retryable=True)
    if type(error).__module__.startswith("tensorflow"):
        # Indented lines quote the stack, whose paths and names may contain any word.
        message = "\n".join(line for line in str(error).splitlines() if not line.startswith("  "))
        if fault := GPU_FAULT_LINE.search(message):
            fix = "Lower the batch" if error_name == "ResourceExhaustedError" else "Check the driver with nvidia-smi"
            return WorkerFailure(f"failed on its GPU ({error_name}: {fault[0].strip()}). {fix}.", is_retryable=False)
        if error_name in LOST_COLLECTIVE_ERRORS or "grpc" in message.lower():
            return WorkerFailure(f"lost touch with another ({error_name})", is_retryable=True)
    return WorkerFailure(f"failed: {text}", is_retryable=False)
