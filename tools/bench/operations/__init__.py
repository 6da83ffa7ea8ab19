"""What the benchmark computes, and how each contender is asked to compute it: one op a file."""

from . import add_rms, gated_rms, layer, rms

OPERATIONS = {
    "rms": rms.OPERATION,
    "layer": layer.OPERATION,
    "add_rms": add_rms.OPERATION,
    "gated_rms": gated_rms.OPERATION,
}
