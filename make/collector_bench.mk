# What the collector costs a node: about ten minutes, as root on cgroup v1. See docs/collector.md.
.PHONY: bench-collector
bench: bench-collector
bench-collector:
	@scripts/install-packages build test full bench
	@$(MAKE) $(JOBS) all $(BUILD)/tools/workload
	@PYTHONPATH=tests $(PYTHON) tests/bench/collector_cost.py $(BUILD)
