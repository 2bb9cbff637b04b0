"""What a buffer can be for."""

from __future__ import annotations

PARAMETER = "parameter"
OPTIMIZER_STATE = "optimizer-state"
INPUT = "input"
ARGUMENT = "argument"  # one of the three above, but nothing tells which
OUTPUT = "output"
CONSTANT = "constant"
ACTIVATION = "activation"  # of the forward pass or recomputed, and read by the backward pass
GRADIENT = "gradient"  # computed by the backward pass, of a weight or of an activation
TEMPORARY = "temporary"

# With what people call them, from what stays longest to what stays shortest.
KINDS = {
    PARAMETER: "parameters",
    OPTIMIZER_STATE: "optimizer state",
    INPUT: "inputs",
    ARGUMENT: "other arguments",
    OUTPUT: "outputs",
    CONSTANT: "constants",
    ACTIVATION: "saved activations",
    GRADIENT: "gradients",
    TEMPORARY: "other temporaries",
}
