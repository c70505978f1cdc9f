"""Random edits to the code and to the spec, merged. The expected result is worked out from the edits alone."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from ruamel.yaml import YAML

import rewardkg

FORMULAS = ["abs(x - {})", "(y + {}) ** 2", "x * y * (x > {})", "gain * (y < {})"]
NAMES = ["a", "b", "c", "d"]
_weights = st.sampled_from([None, None, 0.5, -3.0, 7.0])
_formulas = st.sampled_from([None, None, None, 8, 9])
# For each term: a new weight, a new number in its formula, whether it is renamed, and whether it is removed.
_edits = st.lists(
    st.tuples(_weights, _formulas, st.sampled_from([False] * 3 + [True]), st.sampled_from([False] * 7 + [True])),
    min_size=4,
    max_size=4,
)


def terms_after(edits, suffix):
    """By the first name. A side renames a term or changes its formula; with both it would be another term."""
    return {
        name: (name + suffix * (is_renamed and not number), FORMULAS[place].format(number or 2), weight or 2.0)
        for place, (name, (weight, number, is_renamed, is_removed)) in enumerate(zip(NAMES, edits, strict=True))
        if not is_removed
    }


def traced(folder, terms, gain):
    body = "".join(f"        {name!r}: {weight} * ({formula}),\n" for name, formula, weight in terms)
    file = Path(tempfile.mkdtemp(dir=folder), "pay.py")
    file.write_text(
        f"def pay(x, y, gain={gain}):\n    return {{\n        'alive': 1 + 0 * x * y * gain,\n{body}    }}\n"
    )
    exec(compile(file.read_text(), file, "exec"), namespace := {"__name__": "pay"})
    return rewardkg.trace(namespace["pay"], {"x": np.ones(5), "y": np.ones(5)})


def edit_as_a_user(file, terms, gain, style):
    yaml = YAML()
    data = yaml.load(file)
    data["parameters"]["gain"] = {"value": gain, "unit": "1"} if style else gain
    data["shaping"] = {}
    for name in NAMES:
        del data["base"][name]
    for first, (name, formula, weight) in terms.items():
        keys = yaml.load(f"{{expr: '{formula}', weight: {weight}, description: About {first}.}}")
        keys.fa.set_flow_style() if style else keys.fa.set_block_style()
        data["shaping" if first in "ab" else "base"][name] = keys
    yaml.indent(mapping=2 + 2 * style)
    yaml.dump(data, file)
    file.write_text(file.read_text().replace("\nreturn:", "\n# Mine.\nreturn:"))


def three_way(then, ours, theirs, prefer):
    is_conflict = then != ours != theirs != then
    return theirs if ours == then or (is_conflict and prefer == "code") else ours, is_conflict


@settings(max_examples=60)
@given(
    _edits,
    _edits,
    st.tuples(*[st.sampled_from([1.5, 1.5, 4.0, 5.0])] * 2),
    st.sampled_from(["code", "spec"]),
    st.booleans(),
)
@pytest.mark.slow
def test_no_edit_from_either_side_is_lost(by_user, by_code, gains, prefer, style):
    first = terms_after([(None, None, False, False)] * 4, "")
    ours, theirs = terms_after(by_user, "_mine"), terms_after(by_code, "_new")
    gain, has_conflict = three_way(1.5, *gains, prefer)
    expected, conflicts = {}, {"gain"} if has_conflict else set()
    for name in NAMES:
        if name in ours and name in theirs:
            (formula, a), (weight, b) = (
                three_way(first[name][i], ours[name][i], theirs[name][i], prefer) for i in (1, 2)
            )
            merged, is_conflict = (formula, weight), a or b
        else:
            merged, is_conflict = three_way(
                first[name][1:], *(side.get(name, [0])[1:] or None for side in (ours, theirs)), prefer
            )
        new_name = next((side[name][0] for side in (ours, theirs) if side.get(name, [name])[0] != name), name)
        conflicts |= {new_name} if is_conflict else set()
        expected |= {new_name: (name, *merged)} if merged else {}
    if "d" in ours and "d" in theirs and ours["d"][2] != 2 and gains[0] == 1.5 != gains[1]:
        return  # the weight and its factor, which have a test of their own

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "pay.reward.yaml")
        rewardkg.save(traced(folder, first.values(), 1.5), file)
        edit_as_a_user(file, ours, gains[0], style)
        before, fresh = file.read_bytes(), traced(folder, theirs.values(), gains[1])
        assert set(rewardkg.sync(file, fresh).conflicts) == conflicts
        assert not conflicts or file.read_bytes() == before
        rewardkg.sync(file, fresh, prefer=prefer)
        spec, text = rewardkg.load(file), file.read_text()
        assert rewardkg.sync(file, fresh).in_step
    terms = {name: (role, term) for role, name, term in spec.terms() if name != "alive"}
    assert (terms.keys(), spec.parameter("gain").value, "# Mine.\n" in text) == (expected.keys(), gain, True)
    for name, (old, formula, weight) in expected.items():
        role, term = terms[name]
        assert (term.expr, term.weight) == (formula, weight)
        assert old not in ours or (role, term.description) == ("shaping" if old in "ab" else "base", f"About {old}.")
    assert all(f"About {name}." in text for name in ours)


def test_shared_labels_outlast_the_signal_that_first_had_them(tmp_path):
    from rewardkg.spec.editing import Editor
    from rewardkg.spec.sources import Document

    text = "signals:\n  a: {labels: &joints [hip, knee]}\n  b: {labels: *joints}  # mine\n  c:\n    labels: *joints\n"
    editor = Editor(Document("", text))
    editor.set(("signals", "c", "labels"), ["toe"])
    editor.remove(("signals", "a"), "Gone:")
    assert editor.text == "signals:\n  b: {labels: [hip, knee]}  # mine\n  c:\n    labels: [toe]\n"
