PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: install demo test lint docs benchmark test-oldest

install: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt torch==2.13.0 --editable ".[dev]"
	touch $@

demo: $(READY)
	$(BIN)/rewardkg demo

test: $(READY)
	$(BIN)/pytest --numprocesses 2 --dist worksteal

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
		highway-env hypothesis jsonschema minigrid onnx pandas pillow playwright pytest-xdist
	build/oldest/bin/pytest --numprocesses 2 --dist worksteal

benchmark: $(READY)
	for script in benchmarks/bench_*.py; do $(BIN)/python $$script || failed=1; done; exit $${failed:-0}
