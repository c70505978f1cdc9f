"""Which of an ONNX model's outputs is the action, and which files are the model."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import rewardkg


def model(**weights):
    nodes = [helper.make_node("MatMul", ["obs", f"w_{name}"], [name]) for name in weights]
    given = helper.make_tensor_value_info("obs", TensorProto.FLOAT, ["n", 3])
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", w.shape[1]]) for name, w in weights.items()]
    values = [numpy_helper.from_array(w.astype("f"), f"w_{name}") for name, w in weights.items()]
    graph = helper.make_graph(nodes, "policy", [given], outputs, values)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def paid(**weights):
    onnx.save(model(**weights), "a.onnx")
    result = rewardkg.evaluate("pendulum-v1", "a.onnx", episodes=2, record=False)
    return result.paid.mean, result.baselines["idle"].paid.mean


def test_the_action_is_known_by_its_name_or_shape_or_not_at_all(cli):
    one, zero = np.ones((3, 1)), np.zeros((3, 1))
    for own, idle in (paid(value=one, mu=zero), paid(features=np.ones((3, 5)), y=zero)):
        assert own == idle
    with pytest.raises(rewardkg.RewardError, match="has the outputs a, b, and does not show which is the action"):
        paid(a=one, b=zero)


def test_weights_in_a_file_beside_the_model_are_part_of_its_hash(cli):
    for sign in (1, -1):
        Path(str(sign)).mkdir()
        options = {"save_as_external_data": True, "location": "weights.data", "size_threshold": 0}
        onnx.save(model(y=sign * np.ones((3, 1))), f"{sign}/a.onnx", **options)
        rewardkg.evaluate("pendulum-v1", f"{sign}/a.onnx", episodes=2)
    assert Path("1/a.onnx").read_bytes() == Path("-1/a.onnx").read_bytes()
    assert len({row["sha256"] for row in rewardkg.query("policy-version")}) == 2
