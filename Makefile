PYTHON ?= $(shell command -v python || command -v python3)
VENV := .venv/bin/python

# A Python that has the project's dependencies already, as after `make build`, is used as it is.
NEEDS := click cloudpickle dill flask fsspec msgspec platformdirs prometheus_client psutil rich selectolax waitress xxhash zlib_ng zmq
READY := $(shell "$(PYTHON)" -c 'import sys, importlib.util as u; sys.exit(not all(map(u.find_spec, sys.argv[1:])))' $(NEEDS) && echo yes)
RUN := $(if $(READY),"$(PYTHON)",$(VENV))
INSTALLED := $(if $(READY),,.venv/has-run)

NETWORK = $(if $(BIND),--bind $(BIND)) $(if $(PORT),--port $(PORT))
LEADING = $(NETWORK) $(if $(DASHBOARD),--dashboard $(DASHBOARD))
SLOTTED = $(if $(SLOTS),--slots $(SLOTS)) $(if $(SCRATCH),--scratch "$(SCRATCH)")
ifdef JOIN
export MAPREDUCE_TOKEN := $(JOIN)
endif

.PHONY: run build test chaos lint master worker backup node bench bench-scale clean

run: $(INSTALLED)
	$(RUN) program.py out/

build:
	@"$(PYTHON)" -m pip install --quiet --editable . && "$(PYTHON)" -m compileall -q mapreduce framework || { \
		$(MAKE) .venv/has-run && echo "That Python takes no packages, so run: source .venv/bin/activate"; }

master: $(INSTALLED)
	@exec $(RUN) master.py $(LEADING)

backup: $(INSTALLED)
	@exec $(RUN) b_master.py $(LEADING)

worker: $(INSTALLED)
	@exec $(RUN) slave.py $(NETWORK) $(SLOTTED)

node: $(INSTALLED)
	@exec $(RUN) -m mapreduce node $(LEADING) $(SLOTTED)

test: .venv/has-test
	$(VENV) -m pytest -q -n 6 $(ARGS)

chaos: .venv/has-test
	CHAOS_SEEDS=10000 $(VENV) -m pytest -q -n auto --timeout 0 tests/framework/simulation

lint: .venv/has-dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

bench: .venv/has-bench
	$(VENV) -m benchmarks $(ARGS)

bench-scale: .venv/has-bench
	$(VENV) -m benchmarks.scale $(ARGS)

.venv/has-%: pyproject.toml
	@"$(PYTHON)" .ci/make_venv.py $*

clean:
	rm -rf .venv .bench dist out
