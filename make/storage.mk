SERVER_PACKAGES += libzstd

# make bench-ingest [SIZE=0.1]   ingest, compaction and settling, beside VictoriaMetrics
# make bench-report [SIZE=0.1]   a job of 128 nodes and 24 h, from its end to its reports
$(BUILD)/tools/remote_write: $(BUILD)/obj/tests/bench/remote_write.o $(LIBRARY)
	$(call link,$(NODE_PACKAGES))
-include $(BUILD)/obj/tests/bench/remote_write.d

.PHONY: bench-ingest bench-report
bench: bench-ingest bench-report
bench-ingest:
	@scripts/install-packages build test full bench
	@$(MAKE) $(JOBS) all $(BUILD)/tools/fleet $(BUILD)/tools/remote_write
	@PYTHONPATH=tests $(PYTHON) tests/bench/ingest_speed.py $(BUILD) backlog $(SIZE)
	@PYTHONPATH=tests $(PYTHON) tests/bench/ingest_speed.py $(BUILD) steady $(SIZE)
bench-report:
	@scripts/install-packages build test bench
	@$(MAKE) $(JOBS) all $(BUILD)/tools/fleet
	@PYTHONPATH=tests $(PYTHON) tests/bench/report_speed.py $(BUILD) $(SIZE)
