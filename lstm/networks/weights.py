"""The weights that a network of a given shape has, and their first values."""

import numpy as np

from lstm.networks.shape import Floats, NetworkShape, Weights

# In `pyramid`, a voltage point reads itself and the point on either side.
NEIGHBOURS = 3
# Input, forget, candidate and output, in this order along a kernel's last axis, as in Keras and cuDNN.
GATES = 4


def layer_sizes(shape: NetworkShape) -> dict[str, tuple[int, int]]:
    """Each layer's inputs and outputs. It has a `NAME/kernel` [members, in, out] and a `NAME/bias` [members, out]."""
    sizes = {}
    for layer in range(shape.layers):
        if shape.kind == "mlp":
            sizes[f"dense{layer}"] = (shape.units if layer else shape.steps * shape.features, shape.units)
        else:
            sizes[f"lstm{layer}"] = ((shape.units if layer else shape.features) + shape.units, GATES * shape.units)
    seen_by_head = shape.units + shape.features + shape.context
    if shape.kind == "pyramid":
        sizes["pyramid"] = (NEIGHBOURS * (1 + shape.curve_channels), GATES * shape.curve_channels)
        seen_by_head += shape.curve_voltages * shape.curve_channels
    sizes["head"] = (seen_by_head, shape.head_units)
    sizes["output"] = (shape.head_units + shape.context, shape.outputs)
    return sizes


def weight_shapes(shape: NetworkShape) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {}
    for name, (inputs, outputs) in layer_sizes(shape).items():
        shapes[f"{name}/kernel"] = (shape.members, inputs, outputs)
        shapes[f"{name}/bias"] = (shape.members, outputs)
    return shapes


def first_weights(shape: NetworkShape, seed: int) -> Weights:
    random = np.random.default_rng(seed)
    weights = {}
    for name, (inputs, outputs) in layer_sizes(shape).items():
        bias = np.zeros((shape.members, outputs), np.float32)
        limit = np.sqrt(6 / (inputs + outputs))
        if name.startswith(("lstm", "pyramid")):
            # An open forget gate lets early life reach the last step from the start.
            bias[:, outputs // GATES : 2 * outputs // GATES] = 1
        weights[f"{name}/kernel"] = random.uniform(-limit, limit, (shape.members, inputs, outputs)).astype(np.float32)
        weights[f"{name}/bias"] = bias
    # Outputs start near zero, which a problem can arrange to be its plainest forecast.
    weights["output/kernel"][:, : shape.head_units] *= 0.1
    weights["output/kernel"][:, shape.head_units :] = 0
    return weights


def flatten(shape: NetworkShape, weights: Weights) -> Floats:
    """[members, parameters]: the form in which weights are updated, exchanged and checkpointed."""
    return np.concatenate([weights[name].reshape(shape.members, -1) for name in weight_shapes(shape)], axis=1)


def spans(shape: NetworkShape) -> dict[str, slice]:
    """Where each array lies among a member's flattened parameters."""
    found, start = {}, 0
    for name, dimensions in weight_shapes(shape).items():
        found[name] = slice(start, start + int(np.prod(dimensions[1:])))
        start = found[name].stop
    return found


def unflatten(shape: NetworkShape, flat: Floats) -> Weights:
    shapes = weight_shapes(shape)
    return {name: flat[:, span].reshape(shapes[name]) for name, span in spans(shape).items()}
