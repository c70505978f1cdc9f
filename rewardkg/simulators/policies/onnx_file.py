"""A policy in an ONNX file, run by onnxruntime on the CPU."""

from __future__ import annotations

import hashlib
import math
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from rewardkg.common.findings import RewardError, RewardKGError, import_extra
from rewardkg.expr.nodes import Array
from rewardkg.simulators.policies.policy import Origin, Policy, Stated, file_hash
from rewardkg.simulators.policies.preprocessing import Stage, Training, advice_on_shape, preprocessing
from rewardkg.simulators.policies.stored import flattened
from rewardkg.simulators.protocol import Simulator
from rewardkg.simulators.rollout import Act

_TYPE_NAMES = {"float": "float32", "double": "float64"}  # where ONNX's differ from NumPy's
_ACTION_NAMES = ("action", "actions", "deterministic_continuous_actions", "mu", "mean", "logits")
_SB3_WEIGHTS = (b"mlp_extractor.", b"action_net.", b"latent_pi.", b"q_net.", b"actor.mu.")
_MOTION_STEP = "time_step"  # in mjlab's tracking models, an input that the actions do not depend on
_EXTERNAL_FILE = re.compile(rb"\x08location\x12(.)", re.DOTALL)  # in protobuf, a key and the length of its value


def _size(shape: list[Any]) -> int:
    return math.prod(size for size in shape[1:] if isinstance(size, int))


def _zeros(model_input: Any) -> Array:
    return np.zeros([size if isinstance(size, int) else 1 for size in model_input.shape], _type_of(model_input))


def _type_of(model_input: Any) -> str:
    kind: str = model_input.type.removeprefix("tensor(").removesuffix(")")
    return _TYPE_NAMES.get(kind, kind)


def _model_hash(path: Path) -> str:
    """With the files beside it in which it keeps its weights."""
    data = path.read_bytes()
    names = {os.fsdecode(data[found.end() : found.end() + ord(found[1])]) for found in _EXTERNAL_FILE.finditer(data)}
    others = [file_hash(file) for file in sorted(path.parent.iterdir()) if file.name in names and file.is_file()]
    return hashlib.sha256(data + "".join(others).encode()).hexdigest()


class OnnxPolicy(Policy):
    """The actions are the output that is named so, or else the only one that has their shape."""

    takes = ("normalize", "frame_stack", "action_scale")

    def __init__(self, path: Path, stated: Stated, action_limit: float | None = None) -> None:
        """`action_limit` is what its trainer clipped the actions to."""
        super().__init__(Origin("unknown (an ONNX file)", path.name, _model_hash(path)))
        self._path, self._stated, self._limit = path, stated, action_limit
        self._data = path.read_bytes()
        self._is_of_sb3 = any(name in self._data for name in _SB3_WEIGHTS)
        runtime = import_extra("onnxruntime", "onnx")
        options = runtime.SessionOptions()
        options.log_severity_level = 4  # its faults are raised too
        try:
            self._session = runtime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
        except Exception as fault:  # onnxruntime's errors have no base class of their own
            raise RewardError(f"{path} is not a model that onnxruntime can load: {str(fault)[:300]}") from None
        inputs = self._session.get_inputs()
        outputs = [output.name for output in self._session.get_outputs()]
        # A recurrent model takes back its state, which rsl_rl's exporter names as in `h_in` and `h_out`.
        self._states = {
            f"{one.name[:-3]}_out": one
            for one in inputs
            if f"{one.name[:-3]}_out" in outputs and one.name.endswith("_in")
        }
        self._inputs = [
            one for one in inputs if f"{one.name[:-3]}_out" not in self._states and one.name != _MOTION_STEP
        ]
        self._constants = {one.name: _zeros(one) for one in inputs if one.name == _MOTION_STEP}
        outputs = [name for name in outputs if name not in self._states]
        named = [name for wanted in _ACTION_NAMES for name in outputs if name.lower() == wanted]
        # Stable-Baselines3's own recipe exports the action, the value and the log-probability, with no names.
        shapes = [output.shape for output in self._session.get_outputs()]
        is_sb3 = len(shapes) == 3 and shapes[1][1:] == [1] and len(shapes[2]) == 1
        self._outputs = named[:1] or (outputs[:1] if is_sb3 else outputs)

    def _choose_output(self, space: spaces.Space[Any]) -> str:
        """A model that gives several, such as a value beside the action, must name or shape one as the actions."""
        sizes = {math.prod(space.shape or ()), spaces.flatdim(space)}
        is_whole = isinstance(space, spaces.Discrete)
        fitting = [
            one.name
            for one in self._session.get_outputs()
            if one.name in self._outputs and _size(one.shape) in sizes
            if not is_whole or "int" in one.type or _size(one.shape) != 1
        ]
        if len(chosen := self._outputs if len(self._outputs) == 1 else fitting) != 1:
            raise RewardError(
                f"{self._path} has the outputs {', '.join(self._outputs)}, and does not show which is the action; "
                'export it with that one alone, or named "actions"'
            )
        return str(chosen[0])

    def start(self, simulator: Simulator) -> Act:
        action_space = simulator.action_space
        if not isinstance(action_space, spaces.Space):
            action_space = spaces.Box(-(self._limit or np.inf), self._limit or np.inf, action_space.shape)
        self._output = self._choose_output(action_space)
        self._is_scaled = self._needs_scaling(action_space)
        prepared, observation_space = self._observations_in(simulator)
        inputs = self._inputs
        names = [one.name for one in inputs]
        if isinstance(observation_space, spaces.Dict) and set(names) <= set(observation_space):
            feeders = {one.name: self._feeder(one, observation_space[one.name], one.name) for one in inputs}
        elif len(inputs) == 1:
            feeders = {names[0]: self._feeder(inputs[0], observation_space, None)}
        else:
            raise RewardError(
                f"{self._path} has the inputs {', '.join(names)}, but a policy is given only the observation; "
                "name a hidden state as in `h_in` and `h_out`, or write a function that carries it"
            )
        takes_any_batch = all(one.shape and not isinstance(one.shape[0], int) for one in inputs)
        carried = [{one.name: _zeros(one) for one in self._states.values()} for _ in range(simulator.num_envs)]

        def act(observations: Any) -> Array:
            observations = prepared(observations)
            batches = {name: feed(observations) for name, feed in feeders.items()}
            if takes_any_batch and not self._states:
                return self._as_actions(self._run(batches, {}), action_space)
            rows = [self._run_alone(batches, row, state) for row, state in enumerate(carried)]
            return self._as_actions(np.array(rows), action_space)

        return act

    def _observations_in(self, simulator: Simulator) -> tuple[Stage, Any]:
        if simulator.observation_space is None and not {"normalize", "frame_stack"} & {*self._stated.given}:
            return simulator.features, spaces.Box(-np.inf, np.inf, (_size(self._inputs[0].shape),))
        doubt = "is an export of Stable-Baselines3, which leaves out any VecNormalize" if self._is_of_sb3 else None
        return preprocessing(str(self._path), Training(doubt=doubt), self._stated, simulator)

    def _needs_scaling(self, space: spaces.Space[Any]) -> bool:
        """A last `tanh` gives -1 to 1, which some trainers stretch to the bounds and others do not."""
        has_bounds = isinstance(space, spaces.Box) and space.is_bounded()
        if self._stated.action_scale == "bounds" and not has_bounds:
            raise RewardError(f"the actions {space} have no bounds to scale to; leave out --action-scale")
        if self._stated.action_scale or not has_bounds:
            return self._stated.action_scale == "bounds"
        assert isinstance(space, spaces.Box)
        name = self._output.encode()
        node = rb"(?s)\x12" + re.escape(bytes([min(len(name), 127)]) + name) + rb"(\x1a[^\x12]{0,200}?)?\x22\x04Tanh"
        if not re.search(node, self._data) or (np.all(space.low == -1) and np.all(space.high == 1)):
            return False
        if not self._is_of_sb3 and self._stated.trainer != "rsl_rl" and self._limit is None:  # which never scales
            raise RewardKGError(
                f"{self._path} gives -1 to 1, and does not show whether that was scaled to {space}; "
                "say --action-scale bounds, or --action-scale none"
            )
        return self._is_of_sb3

    def _feeder(self, model_input: Any, space: spaces.Space[Any], key: str | None) -> Callable[[Any], Array]:
        """From a batch of observations to this input, with one row for each."""
        shape = list(model_input.shape)
        if shape and (len(shape) > 1 or not isinstance(shape[0], int) or space.shape == ()):
            shape = shape[1:]  # without the batch axis
        is_known = all(isinstance(size, int) for size in shape)
        as_it_is = space.shape is not None and (not is_known or math.prod(shape) == math.prod(space.shape))
        if not as_it_is and not (is_known and math.prod(shape) == spaces.flatdim(space)):
            raise RewardError(
                f"{self._path} takes `{model_input.name}` of shape {model_input.shape}, "
                f"but the environment's observations are {space}; "
                + advice_on_shape(math.prod(shape) if is_known else 0, spaces.flatdim(space))
            )
        if is_known and len(shape) > 1 and len(space.shape or ()) > 1 and tuple(shape) != space.shape:
            raise RewardError(f"{self._path} takes observations of shape {shape}, not {list(space.shape or ())}")

        def feed(observations: Any) -> Array:
            batch = observations if key is None else observations[key]
            batch = np.asarray(batch if as_it_is else flattened(space, batch), _type_of(model_input))
            return np.asarray(batch.reshape(len(batch), *shape) if is_known else batch)

        return feed

    def _run(self, inputs: dict[str, Array], state: dict[str, Array]) -> Array:
        """`state` is brought up to date."""
        output, *carried = self._session.run([self._output, *self._states], inputs | state | self._constants)
        state.update(zip(state, carried, strict=True))
        return np.asarray(output)

    def _run_alone(self, batches: dict[str, Array], index: int, state: dict[str, Array]) -> Array:
        """A model that was exported with a fixed batch size, most often 1, or with no batch axis."""
        inputs = {}
        has_batch_axis = False
        for one in self._inputs:
            row = batches[one.name][index]
            has_batch_axis = len(one.shape) > row.ndim
            size = one.shape[0] if has_batch_axis and isinstance(one.shape[0], int) else 1
            inputs[one.name] = np.stack([row] * size) if has_batch_axis else np.asarray(row)
        output = self._run(inputs, state)
        return np.asarray(output[0] if has_batch_axis else output)

    def _as_actions(self, output: Array, space: spaces.Space[Any]) -> Array:
        if not np.isfinite(output).all():
            return output  # which is then refused, by name
        if isinstance(space, spaces.Discrete) and output.shape[1:] == (1,):
            return output[:, 0]
        if isinstance(space, spaces.Discrete) and output.shape[1:] == (space.n,):
            self.notes.add("the model gives a score for each action, and the highest was taken")
            return np.asarray(output.argmax(1) + space.start)
        if isinstance(space, spaces.Box) and output.shape[1:] == space.shape:
            if self._is_scaled:
                self.notes.add("the model's outputs were scaled from -1 and 1 to the bounds of the action space")
                return np.asarray(space.low + (output.clip(-1, 1) + 1) * (space.high - space.low) / 2)
            if space.is_bounded() and (np.any(space.low != -1) or np.any(space.high != 1)):
                self.notes.add("the model's outputs were taken as the actions themselves, not scaled from -1 and 1")
            if np.any(output < space.low) or np.any(output > space.high):
                self.notes.add("the model's outputs were clipped to the bounds of the action space")
            return np.asarray(np.clip(output, space.low, space.high))
        return output
