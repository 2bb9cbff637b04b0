"""Opcodes by the kind of work that they do. One that is in no set has no known cost."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# One FLOP for each element of the result.
ELEMENTWISE = _words(
    """abs add and bitcast-convert ceil clamp compare complex convert count-leading-zeros divide
    floor imag is-finite maximum minimum mulhi multiply negate not or popcnt real reduce-precision
    remainder round-nearest-afz round-nearest-even select shift-left shift-right-arithmetic
    shift-right-logical sign stochastic-convert subtract xor"""
)
TRANSCENDENTAL = _words(
    """acos acosh asin asinh atan2 atanh cbrt cosh cosine erf exponential exponential-minus-one log
    log-plus-one logistic power rsqrt sine sinh sqrt tan tanh"""
)
# Each element of the result is one element of the first operand.
REARRANGING = _words("bitcast copy dynamic-reshape reshape reverse transpose")
SLICING = _words("dynamic-slice gather slice")
MOVING = (
    REARRANGING
    | SLICING
    | _words(
        """all-gather all-to-all broadcast collective-broadcast collective-permute concatenate
        dynamic-update-slice iota pad ragged-all-to-all rng rng-bit-generator
        rng-get-and-update-state topk"""
    )
)
# These neither compute nor touch memory.
BOOKKEEPING = _words(
    """add-dependency after-all bitcast constant domain get-dimension-size get-tuple-element
    opt-barrier parameter partition-id replica-id set-dimension-size tuple"""
)
