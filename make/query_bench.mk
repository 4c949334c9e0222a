# Usage and lists of jobs on a large database, at a tenth and at the full size; or with RUNS=N at that size alone.
.PHONY: bench-queries
bench: bench-queries
bench-queries:
	@scripts/install-packages build test
	@$(MAKE) $(JOBS) all
	@PYTHONPATH=tests $(PYTHON) tests/bench/query_speed.py $(BUILD) $(RUNS)
