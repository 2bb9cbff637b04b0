"""Slow jobs, each written after a public report whose cause was established, and each with its fix.

A job returns its step. The lines that advice may point at end in `# cause`.
"""

from cause_jobs import compiles, host, programs
from cause_jobs.job import Job

JOBS = [
    Job(compiles.scan_outside_jit, "jax-ml/jax#2251", ("compile",), "once|jax.jit"),
    Job(compiles.growing_sequence, "jax-ml/jax#817", ("compile",), "[Pp]ad"),
    Job(compiles.static_counter, "jax-ml/jax#1033", ("compile",), "static"),
    Job(compiles.unrolled_filter, "jax-ml/jax#2777", ("compile",), "scan", is_compiled_first=False),
    Job(programs.cond_under_vmap, "jax-ml/jax#8409", ("batched-loop",), "predicate"),
    Job(programs.cond_passes_buffer, "jax-ml/jax#38145", ("loop-copy",), "cond"),
    Job(
        programs.sharded_while,
        "jax-ml/jax#20968",
        ("repeated-collective", "batched-loop"),
        "shard_map",
    ),
    Job(
        host.batch_from_lists,
        "huggingface/transformers#18289",
        ("host-work", "host-transfer"),
        "NumPy",
    ),
    Job(host.update_outside_jit, "google-deepmind/optax#319", ("launch-bound",), "jit"),
    Job(programs.callback_in_scan, "jax-ml/jax#25842", ("callback",), "return the values"),
    Job(compiles.static_object, "jax-ml/jax#14743", ("compile",), "__eq__|same object"),
    Job(host.index_in_python, "jax-ml/jax#13572", ("launch-bound",), "jit"),
    Job(
        compiles.closed_over_array,
        "jax-ml/jax#21300",
        ("compile",),
        "argument",
        is_compiled_first=False,
    ),
    Job(programs.pop_from_carry, "jax-ml/jax#17845", ("loop-copy",), "[Rr]ead"),
    Job(
        programs.gathered_vocabulary,
        "vllm-project/tpu-inference#3490",
        ("replicated-work", "resharding"),
        "shard_map",
    ),
    Job(compiles.weak_clock, "google-deepmind/mujoco#2306", ("compile",), "weak|dtype"),
    Job(host.posterior_on_host, "markean/aimz#267", ("host-transfer",), "device_put"),
    Job(programs.replay_buffer, "hr0nix/dejax#2", ("undonated", "loop-copy"), "donate"),
    Job(
        host.transform_in_loader,
        "time-series-foundation-models/lag-llama#51",
        ("host-work",),
        "[Pp]refetch|background|ahead",
    ),
    Job(host.eager_updates, "jax-ml/jax#1832", ("launch-bound",), "jit"),
    Job(host.ragged_trials, "jax-ml/jax#20326", ("launch-bound",), "jit|NumPy"),
    Job(
        compiles.traced_nested_loops,
        "jax-ml/jax#4436",
        ("compile",),
        "fori_loop",
        is_compiled_first=False,
    ),
    Job(compiles.trainer_rebuilds, "energnn/energnn#75", ("compile",), "once"),
    Job(
        compiles.steps_per_execution,
        "keras-team/keras#20412",
        ("compile",),
        "scan",
        is_compiled_first=False,
    ),
    Job(
        programs.guarded_write_under_vmap,
        "jax-ml/jax#8192",
        ("batched-loop", "loop-copy"),
        "predicate|out of the choice",
    ),
    Job(host.collector_spikes, "patrick-kidger/equinox#1145", ("garbage-collection",), "freeze"),
    Job(
        host.keys_between_steps,
        "huggingface/transformers#11773",
        ("launch-bound",),
        "inside the jitted step|one jax.jit",
    ),
    Job(host.step_without_jit, "jax-ml/jax#3595", ("launch-bound",), "jit"),
    Job(
        programs.progress_in_each_turn,
        "jeremiecoullon/jax-tqdm#11",
        ("callback",),
        "some|less often|once",
    ),
    Job(compiles.videos_of_any_length, "google-deepmind/tapnet#44", ("compile",), "[Pp]ad"),
    Job(compiles.jumping_dimensions, "jax-ml/jax#2521", ("compile",), "[Pp]ad"),
    Job(compiles.solver_state_changes_type, "google/jaxopt#451", ("compile",), "dtype"),
    Job(
        compiles.sparse_indices_as_constant,
        "jax-ml/jax#14655",
        ("compile",),
        "argument",
        is_compiled_first=False,
    ),
    Job(host.loss_read_at_once, "p-doom/jasmine#158", ("host-transfer",), "late"),
    Job(
        host.explicit_small_uploads,
        "jax-ml/jax#16905",
        ("host-transfer", "launch-bound"),
        "straight",
    ),
    Job(host.model_that_reads_a_rate, "DarshanDeshpande/jax-models#3", ("launch-bound",), "jit"),
    Job(host.walk_of_the_graph, "google/flax#4045", ("launch-bound",), "nnx.split"),
    Job(
        programs.gradient_of_shifting_rows,
        "jax-ml/jax#17640",
        ("loop-copy",),
        "Carry only|[Rr]ead only",
    ),
    Job(programs.trajectory_buffer, "instadeepai/flashbax#62", ("undonated",), "donate"),
    Job(programs.loop_in_unused_branch, "jax-ml/jax#2947", ("batched-loop",), "lax.map"),
]
