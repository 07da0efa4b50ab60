PYTHON ?= $(shell command -v python || command -v python3)
VENV := .venv/bin/python

# A Python that has the project's dependencies already, as after `make build`, is used as it is.
NEEDS := click cloudpickle dill flask fsspec msgspec platformdirs prometheus_client psutil rich turbohtml waitress xxhash zlib_ng zmq
READY := $(shell "$(PYTHON)" -c 'import sys, importlib.util as u; sys.exit(not all(map(u.find_spec, sys.argv[1:])))' $(NEEDS) && echo yes)
RUN := $(if $(READY),"$(PYTHON)",$(VENV))
INSTALLED := $(if $(READY),core,venv-run)
FUZZ_SECONDS ?= 600

NETWORK = $(if $(BIND),--bind $(BIND)) $(if $(PORT),--port $(PORT))
LEADING = $(NETWORK) $(if $(DASHBOARD),--dashboard $(DASHBOARD))
SLOTTED = $(if $(SLOTS),--slots $(SLOTS)) $(if $(SCRATCH),--scratch "$(SCRATCH)")
ifdef JOIN
export MAPREDUCE_TOKEN := $(JOIN)
endif

.PHONY: run build core test test-peers test-lowest chaos sanitize fuzz lint master worker backup node bench bench-scale clean

run: $(INSTALLED)
	$(RUN) program.py out/

build:
	@"$(PYTHON)" .ci/toolchain.py
	@"$(PYTHON)" -m pip install --quiet --editable . && "$(PYTHON)" -m compileall -q mapreduce framework || { \
		$(MAKE) venv-run && echo "That Python takes no packages, so run: source .venv/bin/activate"; }

core:
	@"$(PYTHON)" .ci/build_core.py

master: $(INSTALLED)
	@exec $(RUN) master.py $(LEADING)

backup: $(INSTALLED)
	@exec $(RUN) b_master.py $(LEADING)

worker: $(INSTALLED)
	@exec $(RUN) slave.py $(NETWORK) $(SLOTTED)

node: $(INSTALLED)
	@exec $(RUN) -m mapreduce node $(LEADING) $(SLOTTED)

# Tests make, flush and remove very many small files, which is much cheaper in memory. So they use /dev/shm if
# it has room and may hold scripts. The other targets use the disk.
IN_MEMORY = $(shell findmnt -nb -o AVAIL,OPTIONS /dev/shm 2>/dev/null \
	| awk '$$1 > 4e9 && $$2 !~ /noexec/ { print "PYTEST_DEBUG_TEMPROOT=/dev/shm"; exit }')

# By default xdist deals out runs of over 100 tests, which gives one process all the slow tests of nodes.
# Tests start thousands of processes, each of which would compile any module whose bytecode is stale.
test: venv-test
	@$(VENV) -m compileall -q mapreduce framework
	$(IN_MEMORY) $(VENV) -m pytest -q -n 6 --maxschedchunk 16 -m "not peers" $(ARGS)

test-peers: venv-dev
	$(VENV) -m pytest -q -n 3 -m peers $(ARGS)

# The lowest versions that pyproject.toml allows. The tests' own tools are the latest that fit beside them.
UV = .venv/bin/uv --quiet
LOWEST = build/lowest/bin/python

test-lowest: .venv/has-dev
	$(UV) venv --clear --python $(VENV) build/lowest
	$(UV) pip compile --python $(LOWEST) --resolution lowest-direct \
		--extra dask --extra delta --extra parquet --extra s3 --extra sql --extra warc \
		--no-annotate --output-file build/lowest/versions.txt pyproject.toml
	$(UV) pip install --python $(LOWEST) --requirements build/lowest/versions.txt --editable ".[test]" "moto[server]"
	$(LOWEST) -m pytest -q -n 6 $(ARGS)

chaos: venv-test
	CHAOS_SEEDS=10000 $(VENV) -m pytest -q -n auto --timeout 0 tests/framework/simulation

# These two build a copy of the packages, so that the core in the clone stays the fast one.
INSTRUMENT = $(VENV) setup.py --quiet build --build-base build/$@ --build-lib build/$@/lib
INSTRUMENTED = PYTHONPATH="$(CURDIR)/build/$@/lib:$(CURDIR)" PYTHONMALLOC=malloc \
	ASAN_OPTIONS=detect_leaks=0:malloc_context_size=2:quarantine_size_mb=16

sanitize: venv-dev
	CC=gcc CXX=g++ MAPREDUCE_SANITIZE=address,undefined $(INSTRUMENT)
	$(INSTRUMENTED) LD_PRELOAD="$$(g++ -print-file-name=libasan.so) $$(g++ -print-file-name=libstdc++.so)" \
		$(VENV) -P -m pytest -q -n 2 -o pythonpath= --capture=sys tests/mapreduce/core \
		--ignore tests/mapreduce/core/test_bounded_memory.py tests/mapreduce/reducers \
		tests/mapreduce/formats/test_tables.py tests/mapreduce/tasks/test_table_mapping.py \
		tests/mapreduce/compat tests/mapreduce/compiler tests/mapreduce/datasets -m "not peers" $(ARGS)

fuzz:
	@command -v clang++ >/dev/null || { echo 'make fuzz needs clang: `apt install clang libclang-rt-dev`.' >&2; exit 1; }
	@$(MAKE) --no-print-directory venv-fuzz
	CC=clang CXX=clang++ MAPREDUCE_SANITIZE=address,undefined,fuzzer-no-link $(INSTRUMENT)
	runtime="$$($(VENV) -c 'import atheris; print(atheris.path())')/asan_with_fuzzer.so"; \
	for target in $(or $(TARGET),decoders csv evaluator patterns frames folds json arrow); do \
		$(INSTRUMENTED) LD_PRELOAD="$$runtime" $(VENV) -P -m tests.fuzz $$target build/fuzz/$$target \
			-max_total_time=$(FUZZ_SECONDS) -timeout=30 -artifact_prefix=build/fuzz/ $(ARGS) || exit; \
	done

lint: .venv/has-dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	PATH="$(CURDIR)/.venv/bin:$$PATH" cython-lint $$(find mapreduce/core -name '*.pyx' -o -name '*.px[di]')
	.venv/bin/mypy
	.venv/bin/lint-imports

bench: venv-bench
	$(VENV) -m benchmarks $(ARGS)

bench-scale: venv-bench
	$(VENV) -m benchmarks.scale $(ARGS)

# .venv with an extra, and a core that is up to date.
venv-%: .venv/has-%
	@$(VENV) .ci/build_core.py

.PRECIOUS: .venv/has-%
.venv/has-%: pyproject.toml
	@"$(PYTHON)" .ci/make_venv.py $*

clean:
	rm -rf .venv .bench build dist out *.egg-info mapreduce/core/*.so mapreduce/core/leaves/*.so
