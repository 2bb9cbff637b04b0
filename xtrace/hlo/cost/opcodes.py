"""Opcodes by the kind of work that they do. Of one that is in no set, only bytes are known."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# One FLOP for each element of the result, and two for `fma`.
ELEMENTWISE = _words(
    """abs add and bitcast-convert ceil clamp compare complex convert count-leading-zeros divide
    floor fma imag is-finite maximum minimum mulhi multiply negate not or popcnt real reduce-precision
    remainder round-nearest-afz round-nearest-even select shift-left shift-right-arithmetic
    shift-right-logical sign stochastic-convert subtract xor"""
)
TRANSCENDENTAL = _words(
    """acos acosh asin asinh atan2 atanh cbrt cosh cosine erf exponential exponential-minus-one exp2
    log log2 log-plus-one logistic power rsqrt sine sinh sqrt tan tanh"""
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
        rng-get-and-update-state shuffle topk"""
    )
)
# These neither compute nor touch memory.
BOOKKEEPING = _words(
    """add-dependency after-all bitcast constant domain get-dimension-size get-tuple-element
    opt-barrier parameter partition-id replica-id set-dimension-size tuple"""
)
MATMULS = _words("convolution dot dot-general ragged-dot scaled-dot")
# These apply a function of their own, so many times.
APPLYING = _words(
    """all-reduce collective-reduce map reduce reduce-scatter reduce-window scan scatter
    select-and-scatter sort"""
)
# What these do shows neither in their shapes nor in their attributes.
UNTOLD = _words("conditional infeed outfeed recv send")
