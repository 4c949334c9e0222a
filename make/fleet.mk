# The fleet simulator. It has its own copy of the collector's recorder, which reads the simulated clocks.
FLEET_SOURCES := $(wildcard tests/fleet/*.c)
FLEET_CLOCKS := -Djt_monotonic_ms=jt_fleet_monotonic_ms -Djt_now_ms=jt_fleet_now_ms

testable: $(BUILD)/tools/fleet
$(BUILD)/tools/fleet: $(FLEET_SOURCES:%.c=$(BUILD)/obj/%.o) $(BUILD)/obj/tests/fleet/recorder.o $(LIBRARY)
	$(call link,$(NODE_PACKAGES))
$(BUILD)/obj/tests/fleet/recorder.o: collector/recorder.c Makefile
	$(call say,CC,$<) $(CC) $(JT_CPPFLAGS) $(FLEET_CLOCKS) $(CPPFLAGS) $(WARNINGS) $(CFLAGS) -MMD -MP -c $< -o $@

-include $(wildcard $(BUILD)/obj/tests/fleet/*.d)

testable: $(BUILD)/tools/early_commit.so
$(BUILD)/tools/early_commit.so: tests/tools/preload/early_commit.c
	$(call say,CC,$<) $(CC) $(JT_CPPFLAGS) $(WARNINGS) -fPIC -shared $< $(call libs,rdkafka libpq) -o $@

# The long set of fault tests, as root. FAULTS='--seed 7' draws another.
.PHONY: faults
faults:
	@scripts/install-packages build test full
	@$(MAKE) $(JOBS) testable
	@PYTHONPATH=tests $(PYTHON) -m fleet.faults $(BUILD) --decks 6 --nodes 12 --days 4 --full-detail 20s $(FAULTS)
