"""The fade model: its inputs, targets, loss and calibration.

A forecast passes through these modules, in this order:

1. `history` and `cleaning`: one cell's readings, and its state of health (SOH) without dips and spikes.
2. `pool` and `batch`: the other cells that may serve as its siblings, and a batch of origins to forecast from.
3. `features` and `siblings`: the network's inputs.
4. `model` and `curves`: the network's quantiles of the `targets`, and the SOH curves that they give.
5. `correction`: the change that `signals`, such as discharge curves, make to those curves.
6. `forecast`: the remaining life and status that are published.

A night's training starts in `fit`, and the training of the prior in `pretraining`.

The modules share these terms:

- An *origin* is the reading from which a forecast starts.
- A cell's *siblings* are the similar cells whose records the network reads beside its own.
- The *prior* is the network as it was pretrained on simulated labs, before any tuning on real cells.
- A *trace* is a cell's cleaned SOH against the cycles since its first reading.
- A *passage time* is the time until a cell has lost a given amount of SOH.
- A *finished* cell has faded so far that its test may have been stopped for that reason, whatever its threshold: see
  `cell_arrays.is_finished`. Any other cell is *running*.
- *Reference cells* are the older cells to which the regression of life on signals is fitted.
- A *spread* is the rough standard deviation by which an input is divided.

For a cell that is counted in days, read "days" wherever a name says "cycles".
"""
