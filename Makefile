PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: install demo test test-slow lint docs benchmark test-oldest test-mjlab test-isaaclab

install: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt torch==2.13.0 --editable ".[dev]"
	touch $@

build/demo/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv build/demo
	build/demo/bin/pip install --quiet --constraint constraints.txt torch==2.13.0 --editable ".[train]"
	touch $@

demo: build/demo/.ready
	build/demo/bin/rewardkg demo

test: $(READY)
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m "not slow"

test-slow: $(READY)
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m slow

# validators, shapes and ontology are inside the package only once it is built, so these two look at the build.
lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/lib build/typed
	$(BIN)/pip install --quiet --no-deps --no-compile --target build/typed .
	cd build/typed && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p rewardkg
	cd build/typed && ../../$(BIN)/lint-imports --config ../../pyproject.toml --no-cache

docs: $(READY)
	$(BIN)/python docs/generate.py

# Holds the lower bounds in pyproject.toml to be true. It downloads several GB.
test-oldest: $(READY)
	$(BIN)/pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python build/oldest
	$(BIN)/uv pip compile --quiet --python build/oldest --resolution lowest-direct \
		--extra train --extra fast --extra jax --extra ray --extra sb3 --extra onnx --extra minari \
		pyproject.toml >build/oldest.txt
	$(BIN)/uv pip install --quiet --python build/oldest -r build/oldest.txt -e . \
		highway-env hypothesis jsonschema minigrid mypy onnx oxigraph pandas pillow playwright "pyright[nodejs]" \
		pyrudof pytest-xdist sb3-contrib
	build/oldest/bin/pytest --numprocesses 2 --dist worksteal

# mjlab pins its own MuJoCo, and Isaac Lab its own NumPy, so each gets an environment. mjlab's is over 2 GB.
build/mjlab/.ready: pyproject.toml
	$(PYTHON) -m venv build/mjlab
	build/mjlab/bin/pip install --quiet torch==2.13.0 mjlab==1.6.1 hypothesis pytest --editable ".[onnx,report]"
	touch $@

# Isaac Lab's own dependencies are mostly the simulator's, so only those that its managers import are installed.
build/isaaclab/.ready: pyproject.toml
	$(PYTHON) -m venv build/isaaclab
	build/isaaclab/bin/pip install --quiet torch==2.13.0 "numpy<2" gymnasium==1.2.0 h5py matplotlib pyyaml toml trimesh \
		warp-lang hypothesis pytest --editable .
	build/isaaclab/bin/pip install --quiet --no-deps isaaclab==2.3.2
	touch $@

# 3.0 asks for Python 3.12, as Isaac Sim does. Its managers are plain Python, and run on this one.
build/isaaclab3/.ready: pyproject.toml
	$(PYTHON) -m venv build/isaaclab3
	build/isaaclab3/bin/pip install --quiet torch==2.13.0 gymnasium h5py psutil pyyaml trimesh warp-lang==1.17.0 \
		hypothesis pytest --editable .
	build/isaaclab3/bin/pip install --quiet --no-deps --ignore-requires-python isaaclab==3.0.0
	touch $@

test-mjlab: build/mjlab/.ready
	build/mjlab/bin/pytest tests/frameworks/test_mjlab.py tests/frameworks/test_mjlab_sync.py tests/frameworks/test_rsl_rl.py

test-isaaclab: build/isaaclab/.ready build/isaaclab3/.ready
	build/isaaclab/bin/pytest tests/frameworks/test_isaaclab.py
	build/isaaclab3/bin/pytest tests/frameworks/test_isaaclab.py

build/tasks/.ready: benchmarks/import-tasks.txt
	$(PYTHON) -m venv build/tasks
	build/tasks/bin/pip install --quiet --editable ".[sim]" gymnasium-robotics highway-env minigrid --requirement $<
	touch $@

benchmark: $(READY) build/mjlab/.ready build/tasks/.ready
	for script in $(filter-out %_import.py,$(wildcard benchmarks/bench_*.py)); do $(BIN)/python $$script || failed=1; done; \
		build/tasks/bin/python benchmarks/bench_import.py || failed=1; \
		build/mjlab/bin/python benchmarks/in_mjlab.py || failed=1; exit $${failed:-0}
