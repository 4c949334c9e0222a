# make bench             every benchmark, one at a time
# make bench-import      a long history of scheduler records
# make bench-ingest      ingest beside VictoriaMetrics, and for 10,000 and 100,000 nodes; SIZE=0.1 for a tenth
# make bench-report      a job of 128 nodes and 24 h, from its end to its reports; SIZE=0.1 for a tenth
# make bench-spool       other jobs' wait and ingest's memory beside each kind of costly spool file; needs root
# make bench-queries     usage and lists of jobs at a tenth and at the full size; RUNS=N for that size alone
# make bench-books       balances and the allocation commands at 800 and 8,000 accounts; RUNS=N for another history
# make bench-serve       the server's replies a second, and its wait and memory beside heavy callers
# make bench-growth      every command's time and memory with ten times the tasks, steps, ...; ONLY=steps; needs root
# make bench-collector   what the collector costs a node; needs root and cgroup v1. BASELINE=DIR adds another build.
BENCHMARKS := $(addprefix bench-,import ingest report spool queries books growth serve collector)

# A benchmark that misses its target must not hide the rest, nor share the machine with them.
ifneq ($(filter bench,$(MAKECMDGOALS)),)
MAKEFLAGS += --keep-going
.NOTPARALLEL:
endif

.PHONY: bench benchable $(BENCHMARKS)
bench: $(BENCHMARKS)
$(BENCHMARKS): benchable
benchable:
	@scripts/install-packages build test full bench
	@$(MAKE) $(JOBS) all $(addprefix $(BUILD)/tools/,workload fleet remote_write kafka_ends)

benchmark = @PYTHONPATH=tests $(PYTHON) tests/bench/$(1).py $(BUILD)
bench-import:
	$(call benchmark,import_speed)
bench-ingest:
	$(call benchmark,ingest_speed) backlog $(SIZE)
	$(call benchmark,ingest_speed) steady $(SIZE)
	$(call benchmark,ingest_speed) group $(SIZE)
bench-report:
	$(call benchmark,report_speed) $(SIZE)
bench-spool:
	$(call benchmark,spool_speed)
bench-queries:
	$(call benchmark,query_speed) $(RUNS)
bench-books:
	$(call benchmark,books_speed) $(RUNS)
bench-growth:
	$(call benchmark,growth) $(ONLY)
bench-serve:
	$(call benchmark,serve_speed)
bench-collector:
	$(call benchmark,collector_cost)

$(BUILD)/tools/remote_write: $(BUILD)/obj/tests/bench/remote_write.o $(LIBRARY)
	$(call link,$(NODE_PACKAGES))
