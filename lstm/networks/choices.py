"""The networks that the setting `model.network` can name."""

from fadecast.lstm.networks.fade import FadeNetwork
from fadecast.lstm.networks.mlp import Mlp
from fadecast.lstm.networks.pyramid import Pyramid
from fadecast.lstm.networks.stacked_lstm import StackedLstm
from fadecast.schemas.errors import UsageError

NETWORKS: dict[str, type[FadeNetwork]] = {"lstm": StackedLstm, "mlp": Mlp, "pyramid": Pyramid}


def require_known(network: str) -> None:
    """Raise a `UsageError` that lists the choices, unless `network` is the name of one."""
    if network not in NETWORKS:
        raise UsageError(f"The setting `model.network` is wrong: it must be one of {', '.join(NETWORKS)}.")
