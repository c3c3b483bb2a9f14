# Each target sets up .venv first. PYTHON=PATH selects the interpreter.
BIN := .venv/bin

.PHONY: install demo test lint schema

install:
	@PYTHON='$(PYTHON)' .ci/create-venv
	@$(MAKE) --no-print-directory --silent .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	@echo "Installing archivetool and its libraries in .venv"
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@

demo: install
	$(BIN)/archivetool scan sample_data/sheets --out demo-results
	$(BIN)/archivetool layers sample_data/cubes/drawing.hdr --out demo-results \
		--labels sample_data/cubes/labels.png --classes sample_data/cubes/classes.csv
	$(BIN)/archivetool groups demo-results
	$(BIN)/archivetool report demo-results
	@echo "Open demo-results/report/index.html. The images are in demo-results/sheets."

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --quiet

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

schema: install
	$(BIN)/python -c 'import json; from archivetool.records.sidecar import Sidecar; \
		print(json.dumps(Sidecar.model_json_schema(), indent=1))' > archivetool/sidecar.schema.json
