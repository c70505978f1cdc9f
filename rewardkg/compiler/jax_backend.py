"""The JAX back end: the code for one environment, under `vmap` and `jit`. Every array has its batch axis first."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rewardkg.common.findings import RewardError
from rewardkg.compiler.array_code import generate
from rewardkg.compiler.backend import Backend, Kind
from rewardkg.compiler.program import Kernel, Program
from rewardkg.compiler.results import RewardOutput, RewardState
from rewardkg.expr.nodes import Array, Shape

jax.tree_util.register_dataclass(RewardOutput)


@jax.custom_jvp
def _sqrt(x: Any) -> Any:
    return jnp.sqrt(x)


@_sqrt.defjvp
def _sqrt_slope(primals: tuple[Any], tangents: tuple[Any]) -> tuple[Any, Any]:
    """Zero at zero, as under torch, so that the norm of a zero vector has a gradient."""
    root = _sqrt(*primals)
    slope = jnp.where(root == 0, 0, 0.5 / jnp.where(root == 0, 1, root))
    return root, slope * tangents[0]


def _power(x: Any, y: Any) -> Any:
    """Any root has a gradient of zero at zero, as `sqrt` has."""
    is_steep = (x == 0) & (y > 0) & (y < 1)
    return jnp.where(is_steep, 0, jnp.power(jnp.where(is_steep, 1, x), y))


def _sum_of_squares(x: Any, axis: int) -> Any:
    return jnp.sum(x * x, axis)


def _number(flags: Any, dtype: Any) -> Any:
    """With a plain cast, XLA would turn `flag * x` into a choice, and so hide a NaN in `x`."""
    return jnp.where(flags, jnp.ones((), dtype), 0)


_OWN: dict[str, Any] = {
    "sqrt": _sqrt,
    "power": _power,
    "erf": jax.lax.erf,
    "sum_of_squares": _sum_of_squares,
    "norm": lambda x, axis: _sqrt(_sum_of_squares(x, axis)),
    "count": jnp.sum,
    "masked": lambda flags, x: _number(flags, x.dtype) * x,
}


class JaxBackend(Backend):
    xp: Any = jnp
    stacks_terms = False
    traces = True

    def asarray(self, value: Any) -> Any:
        if isinstance(value, jax.Array):
            return value
        if any(isinstance(leaf, jax.Array) for leaf in jax.tree_util.tree_leaves(value)):
            return jnp.asarray(value)
        array = np.array(value)  # JAX may share the caller's buffer, and read it after the caller has overwritten it
        if array.dtype.kind in "iu" and not np.array_equal(
            array.astype(jax.dtypes.canonicalize_dtype(array.dtype)), array
        ):
            array = array.astype(float)  # without x64, JAX would keep only the low 32 bits
        return jnp.asarray(array)

    def layout(self, arrays: Sequence[Any]) -> list[Any]:
        return [(type(array), array.dtype, array.shape) for array in arrays]

    def kind_of(self, arrays: Sequence[Any], precise: bool = False) -> Kind:
        floats = {array.dtype for array in arrays if jnp.issubdtype(array.dtype, jnp.floating)}
        # There is no device, since JAX places a constant wherever it is needed.
        return Kind(jnp.result_type(jnp.float32, *floats) if floats else jnp.result_type(float), None)

    def convert(self, array: Any, kind: Kind) -> Any:
        if jnp.issubdtype(array.dtype, jnp.complexfloating):
            raise TypeError(f"it holds {array.dtype}, not real numbers")
        return array if array.dtype == kind.dtype else array.astype(kind.dtype)

    def from_host(self, array: Array, kind: Kind) -> Any:
        with self.outside_any_trace():
            return jnp.asarray(array.astype(kind.dtype))

    def all_finite(self, first: Any, second: Any) -> bool:
        return bool(np.isfinite(np.asarray(first)).all() and np.isfinite(np.asarray(second)).all())

    def kernel(self, program: Program, size: int, kind: Kind) -> Kernel:
        code = generate(program, lambda name: _OWN.get(name) or getattr(jnp, name), batched=False)
        one_environment = code.bind(kind.dtype, lambda x: _number(x, kind.dtype), *code.constants_as(kind.dtype))
        batch_axes = [0 if node.is_batched else None for node in program.inputs]

        def reward(count: int, *inputs: Any) -> Any:
            if not inputs:  # `vmap` needs something to map over
                return jax.vmap(lambda _: one_environment(1))(jnp.zeros(count))
            return jax.vmap(lambda *one: one_environment(1, *one), batch_axes, axis_size=count)(*inputs)

        return jax.jit(reward, static_argnums=0)

    def is_device_array(self, value: Any) -> bool:
        return isinstance(value, jax.Array)

    def is_traced(self, array: Any) -> bool:
        return isinstance(array, jax.core.Tracer)

    def outside_any_trace(self) -> contextlib.AbstractContextManager[Any]:
        return jax.ensure_compile_time_eval()

    def to_keep(self, state: RewardState) -> RewardState:
        if any(map(self.is_traced, (*state.carried, state.steps))):
            raise RewardError(
                "`reset` and `step` keep their state in Python, which JAX cannot trace; "
                "use `initial_state`, `apply` and `restart` here"
            )
        return state

    def carried_shape(self, shape: Shape, size: int) -> Shape:
        return size, *shape

    def for_every_environment(self, array: Any) -> Any:
        return array
