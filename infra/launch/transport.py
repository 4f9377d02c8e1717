"""Joining the workers that TF_CONFIG lists, by the transport that the settings name."""

from collections.abc import Callable

from fadecast.infra.launch.socket_group import SocketGroup
from fadecast.infra.launch.tensorflow_group import TensorFlowGroup
from fadecast.infra.launch.tf_config import TfConfig
from fadecast.schemas.settings.train import Transport
from fadecast.schemas.workers import WorkerGroup


def join_group(
    config: TfConfig, transport: Transport, secret: bytes, on_heartbeat: Callable[[str], None]
) -> WorkerGroup:
    """Wait until all workers have connected over the given transport, and return this worker's view of the group.

    A lone worker opens no port, whichever the transport. `on_heartbeat` receives the group's heartbeats.
    """
    if transport == "tensorflow" and len(config.addresses) > 1:
        return TensorFlowGroup(config, on_heartbeat)
    return SocketGroup(config, secret, on_heartbeat)
