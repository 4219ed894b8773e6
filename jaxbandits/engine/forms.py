"""Chooses the form in which a program plays its runs, and builds the function that plays them so.

| form | plays |
|---|---|
| `single` | one run at a time, with its arms in the vector lanes |
| `lanes` | runs side by side, on the last axis of every array |
| `vmap` | runs side by side, on the first axis. It takes any code |
| `cuda` | a run on each thread of one GPU kernel |

The shapes depend on neither the number of runs nor the recorded rounds, within wide limits.
"""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, PyTree

from ..compiler import loop_guards
from ..compiler.lanes import Varying, over_lanes
from ..core.capabilities import capabilities_of
from ..core.forms import LIMITS_ALIKE
from ..core.instance import Environment, Instance
from ..core.policy import Policy, parts_of
from ..core.tree import Tree, bucket
from ..loop import leaps
from ..loop.record import Recorder, Recording
from ..numerics.arrays import n_bytes
from ..policies.rule import Rule
from .devices import Hardware
from .program import Form, Program, Request, State

LANES = 32
_MANY_LANES = 128
_FEWEST_RUNS_IN_LANES = 8
_BRIEF_ROUNDS = 1024  # so few repay the lanes' second of compiling only over many runs
_MOST_ARMS_IN_LANES = 32
_CORE_BYTES = 2**20  # of the runs that a CPU core plays side by side, to stay in its cache
_CALL_BYTES = 2**20  # of the inputs of one call, and again of its records
_MOST_RUNS_IN_A_CALL = 1024
_MOST_RECORDS = 16_384  # that a call has room for, unless one run needs more
_MOST_RECORDS_APART = 256  # the same for runs at different rounds, which write by masks
_MOST_ROUNDS_LISTED = 2048  # each run reads all of this list as it starts
_GPU_UNROLL = 8  # rounds, since a GPU launches kernels for each pass of a loop


def may_leap(policy: Policy, env: Environment, recording: Recording, hardware: Hardware) -> bool:
    """Say whether runs may leap, which needs float64. The driver checks the arms and the state."""
    return (
        recording.horizon > leaps.FIRST_LEAP
        and recording.question is None
        and hardware.has_float64
        and not env._has_equal_best()  # no leap would be long, and plain rounds are fastest alone
        and bool(capabilities_of(policy).is_monotone())
    )


def candidates(
    program: Program, n_runs: int, run_bytes: int, record_bytes: int, hardware: Hardware
) -> list[Program]:
    """List the program in each form that suits its runs, the fastest first.

    All but the last take only code that a kernel can hold. Widths are few, so that more
    seeds seldom compile again.

    Args:
        run_bytes: The size of a run's carry and recorder.
        record_bytes: What it keeps of each recorded round.
    """
    if program.calls_python:  # whose calls must come once each, and in order
        by_round = program.recording._replace(segment_length=1)
        alone = in_form(dataclasses.replace(program, recording=by_round), "single", 1, record_bytes)
        return [dataclasses.replace(alone, is_kernel=False, most_blocks=1)]
    per_caller = -(-n_runs // (hardware.threads * len(hardware.devices)))
    if hardware.is_cpu:
        is_many = per_caller >= 2 * _MANY_LANES and run_bytes * _MANY_LANES <= _CORE_BYTES
        widths: dict[Form, int] = {"lanes": _MANY_LANES if is_many else LANES, "single": 1}
        if not _suits_cpu_lanes(program, n_runs, run_bytes):
            del widths["lanes"]
        n_blocks = min(per_caller, -(-per_caller * run_bytes // _CORE_BYTES))
        widths["vmap"] = _rounded_up(-(-per_caller // n_blocks))
    else:
        widths = {"lanes": _rounded_up(per_caller), "vmap": _rounded_up(per_caller)}
    program = dataclasses.replace(program, is_cpu=hardware.is_cpu)
    return [in_form(program, form, width, record_bytes) for form, width in widths.items()]


def is_narrow(n_arms: int) -> bool:
    """Say whether the arms are too few to fill a CPU's vectors by themselves."""
    return n_arms <= _MOST_ARMS_IN_LANES


def fewest_in_lanes(horizon: int) -> int:
    """Return the fewest runs for which a CPU takes the lanes."""
    return _MANY_LANES if horizon <= _BRIEF_ROUNDS else _FEWEST_RUNS_IN_LANES


def has_wide_lanes(program: Program) -> bool:
    """Say whether its lanes run faster for LLVM's full level, which takes half as long again.

    Under JAX 0.10, one set of lanes over a handful of arms runs as fast without it.
    """
    is_small = program.width <= LANES and program.shapes.instance.problem.n_arms <= 4
    return program.form == "lanes" and not (is_small and jax.__version_info__ < (0, 11))


def _suits_cpu_lanes(program: Program, n_runs: int, run_bytes: int) -> bool:
    return (
        is_narrow(program.shapes.instance.problem.n_arms)
        and n_runs >= fewest_in_lanes(program.recording.horizon)
        and run_bytes * LANES <= 8 * _CORE_BYTES
        # Lanes would read the children of each node on the path by masks.
        and not any(rule._writes("pass_up") for rule in parts_of(program.policy, Rule))
    )


def _rounded_up(width: int) -> int:
    return bucket(width) if width <= 16 else width + -width % 16


def in_form(program: Program, form: Form, width: int, record_bytes: int) -> Program:
    """Give a program its form, and the sizes of the arrays that go with it."""
    is_kernel, instance = program.is_cpu and form in ("single", "lanes"), program.shapes.instance
    is_alone = form in ("single", "cuda")
    if is_alone and not any(x._reads_all_siblings for x in parts_of(program.policy, Rule)):
        instance = _with_loose_trees(instance)
    instance = instance._with(_form=form)

    has_room = is_kernel and (is_alone or _are_in_step(program))
    fitting = _CALL_BYTES // max(1, width * record_bytes)
    room = min(bucket(fitting + 1) // 2, _MOST_RECORDS if has_room else _MOST_RECORDS_APART)
    needed = bucket(program.recording.n_records)
    listed = max(needed, min(room, _MOST_ROUNDS_LISTED))
    record = jax.ShapeDtypeStruct((listed + 1,), np.int32)

    by_arm = 12 * instance.problem.n_arms * program.recording.pulls
    block_bytes = width * (by_arm + n_bytes(program.partition(program.shapes)[1]))
    most_blocks = min(_MOST_RUNS_IN_A_CALL // width, _CALL_BYTES // block_bytes) * is_kernel
    is_unrolled = not program.is_cpu and form == "lanes"
    return dataclasses.replace(
        program,
        recording=program.recording._replace(n_records=max(needed, room)),
        shapes=program.shapes._replace(instance=instance, record=record),
        form=form,
        width=width,
        most_blocks=max(1, most_blocks),
        is_kernel=is_kernel,
        unroll=_GPU_UNROLL if is_unrolled and capabilities_of(program.policy).is_flat_rule else 1,
    )


def _are_in_step(program: Program) -> bool:
    """Say whether runs side by side are always at the same round."""
    timing = program.shapes.instance.problem.timing
    flags = jax.tree.unflatten(jax.tree.structure(program.shapes), program.varies)
    has_own_stretches = timing and timing._deliveries and any(jax.tree.leaves(flags.instance))
    return not (program.recording.may_leap or has_own_stretches)


def _with_loose_trees(instance: Instance) -> Instance:
    """Give trees the widest extent that costs a lone run nothing, which new seeds seldom pass."""
    limits = *LIMITS_ALIKE, bucket(instance.problem.n_arms)

    def loosen(tree: Tree) -> Tree:
        spans = tuple(min(x for x in limits if x >= span) for span in tree.extent.spans)
        return dataclasses.replace(tree, extent=tree.extent._replace(spans=spans))

    return instance._with_trees(loosen)


def play_blocks(
    program: Program, shared: list[Array], request: Array, own: list[Array], state: State
) -> tuple[State, Recorder]:
    """Play the blocks of one call. This is the function that is compiled.

    Returns:
        The state of the last block, which holds the records of all, and the rest of the
        recorders. Those and `own` have an axis over blocks, and then one over their runs.
    """
    asked = Request(*request)

    def play_block(block: Array, loop: tuple[State, Recorder]) -> tuple[State, Recorder]:
        inputs = [lax.dynamic_index_in_dim(x, block, keepdims=False) for x in own]
        state, recorder = _side_by_side(program, (shared, asked, block), inputs, loop[0])
        write = functools.partial(lax.dynamic_update_index_in_dim, index=block, axis=0)
        return state, jax.tree.map(write, loop[1], recorder)

    lead = program.most_blocks, program.width
    recorders = jax.tree.map(lambda x: jnp.zeros((*lead, *x.shape), x.dtype), program.traced[1][1])
    return lax.fori_loop(0, asked.n_blocks, play_block, (state, recorders))


def argument_shapes(program: Program) -> tuple[PyTree, PyTree, PyTree, State]:
    """Return the shapes of the arrays that `play_blocks` takes."""
    (shared, own), state = program.partition(program.shapes), program.traced[1][0]
    if program.form == "vmap":
        state = with_axes(state, (program.width,))
    elif program.form != "single":
        state = with_axes(state, (), (program.width,))
    request = jax.ShapeDtypeStruct((len(Request._fields),), np.int32)
    return shared, request, with_axes(own, (program.most_blocks, program.width)), with_axes(state)


def with_axes(shapes: PyTree, first: tuple[int, ...] = (), last: tuple[int, ...] = ()) -> PyTree:
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct((*first, *x.shape, *last), x.dtype), shapes)


def with_runs_first(program: Program, array: np.ndarray) -> np.ndarray:
    """View an array of a block's state by device and run, and then as one run has it."""
    if program.form == "single":
        return array[:, None]
    return array if program.form == "vmap" else np.moveaxis(array, -1, 1)


def _side_by_side(
    program: Program, common: tuple[list[Array], Request, Array], own: list[Array], state: State
) -> tuple[State, Recorder]:
    """Play one block. `own` and the recorder have a first axis over its runs."""

    def play_run(common: PyTree, own: list[Array], state: State) -> tuple[State, Recorder]:
        shared, request, block = common
        return program.play_run(program.combine(shared, own), request, block, state)

    if program.form == "vmap":
        return loop_guards.vmap(functools.partial(play_run, common))(own, state)
    if program.form == "single":
        play = loop_guards.with_wide_indices(play_run)
        state, recorder = play(common, [x[0] for x in own], state)
        return state, jax.tree.map(lambda x: x[None], recorder)
    lanes = jax.tree.map(Varying, ([jnp.moveaxis(x, 0, -1) for x in own], state))
    if program.form == "cuda":
        from ..compiler.cuda import over_threads  # which a run on a CPU need not import

        state, recorder = over_threads(play_run, program.width, common, *lanes)
    else:
        state, recorder = over_lanes(play_run, program.width, common, *lanes, is_cpu=program.is_cpu)
    return state, jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0), recorder)
