# make test     install what is missing, build, and run the usual tests
#   FULL=1        add the heavy tiers, and run under the sanitizers
#   SINCE=COMMIT  with FULL=1, add only the tiers that cover what has changed since then
# make fuzz     run each libFuzzer target for FUZZ_SECONDS
# make fuzz-spool   random spool files beside a running ingest, for FUZZ_SECONDS from SEED on; needs root
# make faults   the long set of fault tests, as root; FAULTS='--seed 7' draws another
override FULL := $(filter-out 0,$(FULL))
FUZZ_SECONDS ?= 60
# Tests spend about half of their time waiting.
WORKERS ?= $(shell echo $$((2 * $$(nproc))))
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/*_test.c))
TOOLS := $(patsubst tests/tools/%.c,$(BUILD)/tools/%,$(wildcard tests/tools/*.c))
PRELOADS := $(patsubst tests/tools/preload/%.c,$(BUILD)/tools/%.so,$(wildcard tests/tools/preload/*.c))
NVML_STAND_INS := $(BUILD)/tools/nvml-stand-in.so $(BUILD)/tools/nvml-stand-in-old.so

.PHONY: testable test fuzz fuzz-spool faults compare-nvidia-smi
testable: all $(UNIT_TESTS) $(TOOLS) $(PRELOADS) $(NVML_STAND_INS) $(BUILD)/tools/drive_devices $(BUILD)/tools/fleet
testable: $(if $(findstring -fsanitize,$(CFLAGS)),,$(PORTABLE))
testable: $(if $(wildcard /usr/include/slurm/spank.h),$(SPANK) $(BUILD)/tools/stepd_stand_in)

test:
	@scripts/install-packages build test $(if $(FULL),full)
	@$(MAKE) $(JOBS) testable
ifneq ($(FULL),)
	@$(MAKE) $(JOBS) testable BUILD=$(BUILD)/sanitized CFLAGS='$(SANITIZE)'
endif
	@$(PYTHON) -m pytest --build=$(BUILD) -n $(WORKERS) --dist loadgroup $(if $(FULL),--full) \
		$(if $(SINCE),--since=$(SINCE)) $(PYTEST_FLAGS)

fuzz:
	@scripts/install-packages build fuzz
	@$(MAKE) $(JOBS) $(addprefix $(BUILD)/fuzz/,reader_fuzz format_fuzz job_fuzz) BUILD=$(BUILD)/fuzz CC=clang \
		CFLAGS='$(SANITIZE) -fsanitize=fuzzer-no-link' LDFLAGS=-fsanitize=fuzzer
	@tests/fuzz/run $(BUILD)/fuzz/reader_fuzz $(FUZZ_SECONDS)

fuzz-spool:
	@scripts/install-packages build test
	@$(MAKE) $(JOBS) all
	@PYTHONPATH=tests:tests/bench $(PYTHON) tests/fuzz/spool_fuzz.py $(BUILD) $(FUZZ_SECONDS) $(SEED)

faults:
	@scripts/install-packages build test full
	@$(MAKE) $(JOBS) testable
	@PYTHONPATH=tests $(PYTHON) -m fleet.faults $(BUILD) --decks 6 --nodes 12 --days 4 --full-detail 20s $(FAULTS)

# On a machine with NVIDIA GPUs.
compare-nvidia-smi: $(BUILD)/tools/drive_devices
	@PYTHONPATH=tests python3 -m support.compare_nvidia_smi $< $(COMPARE_FLAGS)

$(BUILD)/unit/%: $(BUILD)/obj/tests/unit/%.o $(LIBRARY)
	$(call link,$(CLIENT_PACKAGES) cmocka)
$(BUILD)/%_fuzz: $(BUILD)/obj/tests/fuzz/%_fuzz.o $(LIBRARY)
	$(call link,$(SERVER_PACKAGES))
$(BUILD)/tools/%: $(BUILD)/obj/tests/tools/%.o $(LIBRARY)
	$(call link,$(CLIENT_PACKAGES))
$(BUILD)/tools/drive_devices: $(BUILD)/obj/tests/support/drive_devices.o $(LIBRARY)
	$(call link,$(NODE_PACKAGES))

$(PRELOADS): $(BUILD)/tools/%.so: tests/tools/preload/%.c
	$(call say,CC,$<) $(CC) $(JT_CPPFLAGS) $(WARNINGS) -fPIC -shared $< $(call libs,rdkafka libpq) -o $@

# Stand-ins for NVIDIA's library, as of a new and of an old driver.
$(BUILD)/tools/nvml-stand-in-old.so: STAND_IN_FLAGS := -DOLD_DRIVER
$(NVML_STAND_INS): tests/stand_ins/nvml.c
	$(call say,CC,$@) $(CC) -std=gnu11 -D_GNU_SOURCE $(WARNINGS) $(CFLAGS) $(STAND_IN_FLAGS) -fPIC -shared $< -o $@

$(BUILD)/tools/stepd_stand_in: tests/support/stepd_stand_in.c collector/hooks/spank/jobtally.c
	$(call say,CC,$<) $(CC) -std=gnu11 -D_GNU_SOURCE $(CPPFLAGS) $(WARNINGS) $(CFLAGS) $^ -o $@

# The fleet simulator has its own copy of the recorder, which reads the simulated clocks.
$(BUILD)/tools/fleet: $(call objects,$(wildcard tests/fleet/*.c)) $(BUILD)/obj/tests/fleet/recorder.o $(LIBRARY)
	$(call link,$(NODE_PACKAGES))
$(BUILD)/obj/tests/fleet/recorder.o: record/recorder.c Makefile
	$(call compile,-Djt_monotonic_ms=jt_fleet_monotonic_ms -Djt_now_ms=jt_fleet_now_ms)
