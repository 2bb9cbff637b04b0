"""The functions that JAX jits itself. They show in names as `jit(silu)`, but are no modules."""

_ACTIVATIONS = """
    celu elu gelu glu hard_sigmoid hard_silu hard_tanh leaky_relu log1mexp log_sigmoid log_softmax
    logmeanexp logsumexp mish relu relu6 selu sigmoid silu soft_sign softmax _softmax softplus
    sparse_plus sparse_sigmoid squareplus standardize _one_hot
"""
_ARRAYS = """
    allclose angle append arccosh argmax argmin argpartition argsort around atleast_1d atleast_2d
    atleast_3d bitwise_count _broadcast_arrays _call_vectorized clip convolve copysign corrcoef
    correlate count_nonzero cov cumlogsumexp cummax cummin cumprod cumsum _cumsum_with_promotion
    _cumulative_reduction _diag diagonal diff digitize divmod dynamic_index_in_dim
    dynamic_update_index_in_dim _einsum ediff1d fft _flip floor_divide fmax fmin fmod frexp gcd
    _geomspace heaviside hypot _interp isclose isinf _isin kron lcm ldexp lexsort _linspace
    logaddexp _logspace _map_coordinates matmul matvec _mean median modf _moveaxis _multi_slice
    nan_to_num _nanargmax _nanargmin nancumprod nancumsum nanmax nanmean nanmedian nanmin
    nanpercentile nanprod nanquantile nanstd nansum nanvar outer packbits _pad percentile
    _piecewise polyval _power _ptp put_along_axis quantile _reduce_max _reduce_sum remainder
    _resize rint _roll _roll_dynamic _roll_static rot90 round searchsorted _searchsorted_scan_impl
    _searchsorted_sort_impl _searchsorted_compare_all_impl signbit sinc sort _squeeze _std _take
    take_along_axis trapezoid tril triu true_divide trunc _unique_sorted_mask unpackbits vander
    _var vecmat _where
"""
_LINEAR_ALGEBRA = """
    block_diag _cho_solve cholesky _cholesky det eigh _eigh _eigh_work eigvals eigvalsh expm inv
    lu _lu lu_factor lu_solve _lu_solve _lstsq matrix_power matrix_rank _pinv qr _qr _schur slogdet
    solve _solve _solve_triangular _sqrtm svd _svd
"""
_RANDOM = """
    _bernoulli _beta _cauchy _chisquare _dirichlet _exponential _gamma _gumbel _laplace _logistic
    _multivariate_normal _normal _normal_real _orthogonal _poisson _poisson_knuth
    _poisson_rejection _rademacher _randint _shuffle _threefry_fold_in _threefry_split
    _threefry_seed _threefry_random_bits_original threefry_2x32 _truncated_normal _uniform
"""

HELPERS = frozenset((_ACTIVATIONS + _ARRAYS + _LINEAR_ALGEBRA + _RANDOM).split())
# JAX has these too, but so do many models. Only a program's stacks tell whose they are.
NAMESAKES = frozenset({"norm", "block", "cross", "gradient", "identity", "partition", "trace"})
