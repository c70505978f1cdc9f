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

from rewardkg.expr.nodes import Array
from rewardkg.findings import RewardError, import_extra
from rewardkg.policies.policy import Act, AnyPolicy, Origin, file_hash
from rewardkg.policies.stored import flattened

_TYPE_NAMES = {"float": "float32", "double": "float64"}  # where ONNX's differ from NumPy's
_ACTION_NAMES = ("action", "actions", "deterministic_continuous_actions", "mu", "mean", "logits")
_EXTERNAL_FILE = re.compile(rb"\x08location\x12(.)", re.DOTALL)  # in protobuf, a key and the length of its value


def _size(shape: list[Any]) -> int:
    return math.prod(size for size in shape[1:] if isinstance(size, int))


def _model_hash(path: Path) -> str:
    """With the files beside it in which it keeps its weights."""
    data = path.read_bytes()
    names = {os.fsdecode(data[found.end() : found.end() + ord(found[1])]) for found in _EXTERNAL_FILE.finditer(data)}
    others = [file_hash(file) for file in sorted(path.parent.iterdir()) if file.name in names and file.is_file()]
    return hashlib.sha256(data + "".join(others).encode()).hexdigest()


class OnnxPolicy(AnyPolicy):
    """The actions are the output that is named so, or else the only one that has their shape."""

    def __init__(self, path: Path) -> None:
        super().__init__(Origin("unknown (an ONNX file)", path.name, _model_hash(path)))
        self._path = path
        runtime = import_extra("onnxruntime", "onnx")
        options = runtime.SessionOptions()
        options.log_severity_level = 4  # its faults are raised too
        try:
            self._session = runtime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
        except Exception as fault:  # onnxruntime's errors have no base class of their own
            raise RewardError(f"{path} is not a model that onnxruntime can load: {str(fault)[:300]}") from None
        outputs = [output.name for output in self._session.get_outputs()]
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

    def acting_in(self, observation_space: Any, action_space: Any) -> Act:
        self._output = self._choose_output(action_space)
        inputs = self._session.get_inputs()
        names = [one.name for one in inputs]
        if isinstance(observation_space, spaces.Dict) and set(names) <= set(observation_space):
            feeders = {one.name: self._feeder(one, observation_space[one.name], one.name) for one in inputs}
        elif len(inputs) == 1:
            feeders = {names[0]: self._feeder(inputs[0], observation_space, None)}
        else:
            raise RewardError(
                f"{self._path} has the inputs {', '.join(names)}, but a policy is given only the observation; "
                "for one with a hidden state, write a function that carries it"
            )
        takes_any_batch = all(one.shape and not isinstance(one.shape[0], int) for one in inputs)

        def act(observations: Any) -> Array:
            batches = {name: feed(observations) for name, feed in feeders.items()}
            if takes_any_batch:
                return self._as_actions(self._run(batches), action_space)
            count = len(batches[names[0]])
            return self._as_actions(np.array([self._run_alone(batches, i) for i in range(count)]), action_space)

        return act

    def _feeder(self, model_input: Any, space: spaces.Space[Any], key: str | None) -> Callable[[Any], Array]:
        """From a batch of observations to this input, with one row for each."""
        kind = model_input.type.removeprefix("tensor(").removesuffix(")")
        shape = list(model_input.shape)
        if shape and (len(shape) > 1 or not isinstance(shape[0], int) or space.shape == ()):
            shape = shape[1:]  # without the batch axis
        is_known = all(isinstance(size, int) for size in shape)
        as_it_is = space.shape is not None and (not is_known or math.prod(shape) == math.prod(space.shape))
        if not as_it_is and not (is_known and math.prod(shape) == spaces.flatdim(space)):
            raise RewardError(
                f"{self._path} takes `{model_input.name}` of shape {model_input.shape}, "
                f"but the environment's observations are {space}"
            )
        if is_known and len(shape) > 1 and len(space.shape or ()) > 1 and tuple(shape) != space.shape:
            raise RewardError(f"{self._path} takes observations of shape {shape}, not {list(space.shape or ())}")

        def feed(observations: Any) -> Array:
            batch = observations if key is None else observations[key]
            batch = np.asarray(batch if as_it_is else flattened(space, batch), _TYPE_NAMES.get(kind, kind))
            return np.asarray(batch.reshape(len(batch), *shape) if is_known else batch)

        return feed

    def _run(self, inputs: dict[str, Array]) -> Array:
        return np.asarray(self._session.run([self._output], inputs)[0])

    def _run_alone(self, batches: dict[str, Array], index: int) -> Array:
        """A model that was exported with a fixed batch size, most often 1, or with no batch axis."""
        inputs = {}
        has_batch_axis = False
        for one in self._session.get_inputs():
            row = batches[one.name][index]
            has_batch_axis = len(one.shape) > row.ndim
            size = one.shape[0] if has_batch_axis and isinstance(one.shape[0], int) else 1
            inputs[one.name] = np.stack([row] * size) if has_batch_axis else np.asarray(row)
        output = self._run(inputs)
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
            if np.any(space.low != -1) or np.any(space.high != 1):
                self.notes.add("the model's outputs were taken as the actions themselves, not scaled from -1 and 1")
            if np.any(output < space.low) or np.any(output > space.high):
                self.notes.add("the model's outputs were clipped to the bounds of the action space")
            return np.asarray(np.clip(output, space.low, space.high))
        return output
