# make          build build/bin/jobtally, and jobtally-collector, -ingest and -mail
# make collector   only that one, which needs no PostgreSQL, GLib or cairo
# make install, uninstall, deb, rpm, check-fresh: see docs/install.md
# make demo     install what is missing, build, and show real reports
# make test     the same set-up, then the tests; FULL=1 adds Kafka, Slurm, cgroup v2, a browser and the sanitizers
# make bench    every benchmark, one at a time; make fuzz runs each reader's libFuzzer target for FUZZ_SECONDS
# make lint      the formatter's check and the linters; make format rewrites

BUILD ?= build
override FULL := $(filter-out 0,$(FULL))
CFLAGS ?= -O2 -g
ifeq ($(CI),true)
WERROR ?= -Werror
endif

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral -Wstrict-prototypes -Wmissing-prototypes \
	-Wno-missing-field-initializers $(WERROR)
NODE_PACKAGES := rdkafka jansson inih zlib
SERVER_PACKAGES := libpq glib-2.0
CLIENT_PACKAGES := libmicrohttpd smartcols
# Asked for only when used, so that `make demo` can start on a machine that lacks them. A node has only its own.
JT_CPPFLAGS = -std=gnu11 -D_GNU_SOURCE -I. $(patsubst -I%,-isystem %,$(shell \
	pkg-config --silence-errors --cflags $(NODE_PACKAGES) $(SERVER_PACKAGES) $(CLIENT_PACKAGES) || \
	pkg-config --silence-errors --cflags $(NODE_PACKAGES)))
libs = -Wl,--as-needed $(shell pkg-config --libs $(1)) -lm -pthread

MAINS := cli/main.c collector/main.c ingest/main.c
SOURCES := $(wildcard $(addsuffix /*.c,common common/* collector collector/* ingest ingest/* reports reports/* cli cli/doctor))
SQL := $(wildcard schema/*.sql common/db/sql/*.sql ingest/sql/*.sql reports/sql/*.sql cli/doctor/sql/*.sql)
UNIT_SOURCES := $(wildcard tests/unit/*_test.c)
TOOL_SOURCES := $(wildcard tests/tools/*.c)

# One archive; the linker takes from it only what each program uses.
LIBRARY := $(BUILD)/libjobtally.a
OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(filter-out $(MAINS),$(SOURCES))) $(SQL:%=$(BUILD)/obj/%.o)
# The collector's share of it, which builds without the server's libraries.
NODE_LIBRARY := $(BUILD)/libjobtally-node.a
NODE_OBJECTS := $(filter-out $(BUILD)/obj/common/db/% $(BUILD)/obj/common/http/%, \
	$(filter $(BUILD)/obj/common/% $(BUILD)/obj/collector/%,$(OBJECTS)))
PROGRAMS := $(addprefix $(BUILD)/bin/,jobtally jobtally-collector jobtally-ingest)
UNIT_TESTS := $(UNIT_SOURCES:tests/unit/%.c=$(BUILD)/unit/%)
TOOLS := $(TOOL_SOURCES:tests/tools/%.c=$(BUILD)/tools/%)

.PHONY: all collector testable demo test bench bench-import fuzz lint format clean
.DELETE_ON_ERROR:
.SECONDARY:
MAKEFLAGS += --no-builtin-rules --no-print-directory

all: $(PROGRAMS)
collector: $(BUILD)/bin/jobtally-collector
testable: $(PROGRAMS) $(UNIT_TESTS) $(TOOLS)

# V=1 shows the commands.
say = $(if $(V),,@printf '  %-4s %s\n' $(1) $(2);) mkdir -p $(@D);

$(BUILD)/obj/%.o: %.c Makefile
	$(call say,CC,$<) $(CC) $(JT_CPPFLAGS) $(CPPFLAGS) $(WARNINGS) $(CFLAGS) -MMD -MP -c $< -o $@

# $(call embed,KIND,SYMBOL): the text of a file becomes a string.
embed = $(call say,$(1),$<) { echo 'const char $(2)[] = {'; od -An -v -td1 $< | sed 's/[0-9]\+/&,/g'; echo '0 };'; } | \
	$(CC) $(CFLAGS) -x c -c - -o $@
$(BUILD)/obj/%.sql.o: %.sql Makefile
	$(call embed,SQL,jt_sql_$(notdir $*))

$(LIBRARY): $(OBJECTS)
$(NODE_LIBRARY): $(NODE_OBJECTS)
$(LIBRARY) $(NODE_LIBRARY):
	$(call say,AR,$@) rm -f $@; $(AR) qcs $@ $^

link = $(call say,LD,$@) $(CC) $(CFLAGS) $(LDFLAGS) $^ $(call libs,$(1)) -o $@
$(BUILD)/bin/jobtally-collector: $(BUILD)/obj/collector/main.o $(NODE_LIBRARY)
	$(call link,$(NODE_PACKAGES))
$(BUILD)/bin/jobtally-ingest: $(BUILD)/obj/ingest/main.o $(LIBRARY)
	$(call link,$(NODE_PACKAGES) $(SERVER_PACKAGES))
$(BUILD)/bin/jobtally: $(BUILD)/obj/cli/main.o $(LIBRARY)
	$(call link,$(NODE_PACKAGES) $(SERVER_PACKAGES) $(CLIENT_PACKAGES))
$(BUILD)/unit/%: $(BUILD)/obj/tests/unit/%.o $(LIBRARY)
	$(call link,$(NODE_PACKAGES) $(SERVER_PACKAGES) cmocka)
$(BUILD)/tools/%: $(BUILD)/obj/tests/tools/%.o
	$(call link,rdkafka)

$(BUILD)/reader_fuzz: $(BUILD)/obj/tests/fuzz/reader_fuzz.o $(LIBRARY)
	$(call link,$(NODE_PACKAGES) $(SERVER_PACKAGES))

FUZZ_SECONDS ?= 60
JOBS = -j$(shell nproc)
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
# Debian's own Python, which is the one that sees the python3-* packages.
PYTHON ?= /usr/bin/python3

demo:
	@scripts/install-packages build
	@$(MAKE) $(JOBS) all $(BUILD)/tools/workload
	@demo/run $(BUILD)

test:
	@scripts/install-packages build test $(if $(FULL),full)
	@$(MAKE) $(JOBS) testable
ifneq ($(FULL),)
	@$(MAKE) $(JOBS) testable BUILD=$(BUILD)/sanitized CFLAGS='$(SANITIZE)'
endif
	@$(PYTHON) -m pytest --build=$(BUILD) $(if $(FULL),--full) $(PYTEST_FLAGS)

# Each fragment adds its own. One that misses must not hide the rest, nor share the machine with them.
ifneq ($(filter bench,$(MAKECMDGOALS)),)
MAKEFLAGS += --keep-going
.NOTPARALLEL:
endif
bench: bench-import
bench-import:
	@scripts/install-packages build test
	@$(MAKE) $(JOBS) all
	@PYTHONPATH=tests $(PYTHON) tests/bench/import_speed.py $(BUILD)

fuzz:
	@scripts/install-packages build fuzz
	@$(MAKE) $(JOBS) $(BUILD)/fuzz/reader_fuzz BUILD=$(BUILD)/fuzz CC=clang \
		CFLAGS='$(SANITIZE) -fsanitize=fuzzer-no-link' LDFLAGS=-fsanitize=fuzzer
	@tests/fuzz/run $(BUILD)/fuzz/reader_fuzz $(FUZZ_SECONDS)

lint format:
	@scripts/install-packages build test lint
	@scripts/lint $(if $(filter format,$@),--fix) $(BUILD) $(JT_CPPFLAGS)

clean:
	-@[ ! -x $(BUILD)/bin/jobtally ] || $(BUILD)/bin/jobtally local stop --home $(BUILD)/demo >/dev/null
	rm -rf $(BUILD)

include $(wildcard make/*.mk)
-include $(patsubst %.c,$(BUILD)/obj/%.d,$(SOURCES) $(UNIT_SOURCES) $(TOOL_SOURCES))
