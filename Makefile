# make             build jobtally, jobtally-collector, jobtally-ingest and jobtally-mail into build/bin
# make collector   only the collector, which needs no PostgreSQL, GLib or cairo
# make portable    build/portable/jobtally: the commands that need no database, as one static file
# make spank       build/lib/jobtally.so, the optional Slurm plug-in
# make demo        install what is missing, build, and show real reports
# make lint        the formatter's check and the linters; SINCE=COMMIT spares clang-tidy what has not changed
# make format      rewrite the source as the formatters want it
# The rest is in make/: install.mk, packages.mk, tests.mk and bench.mk.

BUILD ?= build
CFLAGS ?= -O2 -g
ifeq ($(CI),true)
WERROR ?= -Werror
endif
JOBS = -j$(shell nproc)
# Debian's own Python, which is the one that sees the python3-* packages.
PYTHON ?= /usr/bin/python3

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral -Wstrict-prototypes -Wmissing-prototypes \
	-Wno-missing-field-initializers $(WERROR)
NODE_PACKAGES := rdkafka jansson inih zlib
SERVER_PACKAGES := $(NODE_PACKAGES) libpq glib-2.0 libzstd libmicrohttpd
CLIENT_PACKAGES := $(SERVER_PACKAGES) munge
# A node has only its own packages. cairo and pango are loaded when a PDF is drawn, so nothing links to them.
JT_CPPFLAGS := -std=gnu11 -D_GNU_SOURCE -I. $(patsubst -I%,-isystem %,$(shell \
	pkg-config --silence-errors --cflags $(CLIENT_PACKAGES) || pkg-config --silence-errors --cflags $(NODE_PACKAGES); \
	pkg-config --silence-errors --cflags-only-I pangocairo))
libs = -Wl,--as-needed $(shell pkg-config --libs $(1)) -lm -pthread

# A new file in any of these directories is built without being named here.
SOURCE_DIRECTORIES := lib record model collector ingest accounting reports cli schema
FILES := $(sort $(shell find $(SOURCE_DIRECTORIES) -type f))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(filter %.c,$(1)))
MAIL_SOURCES := $(filter cli/mail/%,$(FILES))
PORTABLE_SOURCES := $(filter cli/portable/%,$(FILES))
LIBRARY_SOURCES := $(filter-out %/main.c collector/hooks/% $(MAIL_SOURCES) $(PORTABLE_SOURCES),$(FILES))
SQL_OBJECTS := $(patsubst %,$(BUILD)/obj/%.o,$(filter %.sql,$(FILES)))
ASSET_OBJECTS := $(patsubst %,$(BUILD)/obj/%.o,$(filter %.css %.js %.json,$(FILES)))

# The linker takes from an archive only what each program uses.
LIBRARY := $(BUILD)/libjobtally.a
NODE_LIBRARY := $(BUILD)/libjobtally-node.a
PROGRAM_NAMES := jobtally jobtally-collector jobtally-ingest jobtally-mail
PROGRAMS := $(addprefix $(BUILD)/bin/,$(PROGRAM_NAMES))
PORTABLE := $(BUILD)/portable/jobtally
SPANK := $(BUILD)/lib/jobtally.so

.PHONY: all collector portable spank demo lint format run-linters clean
.DELETE_ON_ERROR:
.SECONDARY:
MAKEFLAGS += --no-builtin-rules --no-print-directory

all: $(PROGRAMS)
collector: $(BUILD)/bin/jobtally-collector
portable: $(PORTABLE)
spank: $(SPANK)

# V=1 shows the commands.
say = $(if $(V),,@printf '  %-4s %s\n' $(1) $(2);) mkdir -p $(@D);
compile = $(call say,CC,$<) $(CC) $(JT_CPPFLAGS) $(1) $(CPPFLAGS) $(WARNINGS) $(CFLAGS) -MMD -MP -c $< -o $@
link = $(call say,LD,$@) $(CC) $(CFLAGS) $(LDFLAGS) $^ $(call libs,$(1)) -o $@
# $(call embed,SYMBOL): the text of a file becomes a string.
embed = $(call say,TEXT,$<) { echo 'const char $(1)[] = {'; od -An -v -td1 $< | sed 's/[0-9]\+/&,/g'; echo '0 };'; } | \
	$(CC) $(CFLAGS) -x c -c - -o $@

$(BUILD)/obj/%.o: %.c Makefile
	$(call compile)
# NAME.sql becomes jt_sql_NAME, and NAME.css becomes jt_NAME_css.
$(SQL_OBJECTS): $(BUILD)/obj/%.sql.o: %.sql Makefile
	$(call embed,jt_sql_$(notdir $*))
$(ASSET_OBJECTS): $(BUILD)/obj/%.o: % Makefile
	$(call embed,jt_$(subst .,_,$(notdir $*)))

# An archive depends on its directories too, so that a deleted source leaves it.
$(LIBRARY): $(call objects,$(LIBRARY_SOURCES)) $(SQL_OBJECTS) $(ASSET_OBJECTS)
$(NODE_LIBRARY): $(call objects,$(filter lib/base/% lib/program/% lib/net/% record/% collector/%,$(LIBRARY_SOURCES)))
$(LIBRARY) $(NODE_LIBRARY): $(sort $(dir $(LIBRARY_SOURCES)))
	$(call say,AR,$@) rm -f $@; $(AR) qcs $@ $(filter %.o,$^)

$(BUILD)/bin/jobtally-collector: $(BUILD)/obj/collector/main.o $(NODE_LIBRARY)
	$(call link,$(NODE_PACKAGES))
$(BUILD)/bin/jobtally-ingest: $(BUILD)/obj/ingest/main.o $(LIBRARY)
	$(call link,$(SERVER_PACKAGES))
$(BUILD)/bin/jobtally: $(BUILD)/obj/cli/main.o $(LIBRARY)
	$(call link,$(CLIENT_PACKAGES))
# jobtally-mail is a program of its own because Slurm's MailProg takes no arguments.
$(BUILD)/bin/jobtally-mail: $(call objects,$(MAIL_SOURCES)) $(LIBRARY)
	$(call link,$(CLIENT_PACKAGES))

# slurmstepd could not load a sanitized plug-in.
$(SPANK): collector/hooks/spank/jobtally.c Makefile
	$(call say,CC,$<) $(CC) -std=gnu11 -D_GNU_SOURCE $(CPPFLAGS) $(WARNINGS) $(filter-out -fsanitize%,$(CFLAGS)) \
		$(filter-out -fsanitize%,$(LDFLAGS)) -fPIC -shared $< -o $@

demo:
	@scripts/install-packages build
	@$(MAKE) $(JOBS) all $(BUILD)/tools/workload
	@demo/run $(BUILD)

format:
	@scripts/install-packages lint
	@scripts/lint --fix $(BUILD)
lint:
	@scripts/install-packages build test lint
	@$(MAKE) $(JOBS) run-linters
# A second make runs this, because the compiler's flags are known only once the packages are installed.
run-linters: testable
	@SINCE=$(SINCE) scripts/lint $(BUILD) $(JT_CPPFLAGS)

clean:
	-@[ ! -x $(BUILD)/bin/jobtally ] || $(BUILD)/bin/jobtally local stop --home $(BUILD)/demo >/dev/null
	rm -rf $(BUILD)

include $(wildcard make/*.mk)
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
