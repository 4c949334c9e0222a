# make portable   build/portable/jobtally: `run` and `job` as one static file, for containers
#
# It is linked from the same archive as the rest, so a new source file needs no mention here.

PORTABLE := $(BUILD)/portable/jobtally
PORTABLE_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard cli/portable/*.c))
PORTABLE_PACKAGES := jansson inih zlib glib-2.0
PORTABLE_WRAPPED := jt_db_open getpwuid_r getpwuid getpwnam_r getpwnam dlopen dlerror
# With no database these libraries are never called, though code that names them is linked.
PORTABLE_ABSENT := PQ|scols_|MHD_|rd_kafka_|ZSTD_

.PHONY: portable
portable: $(PORTABLE)
ifeq ($(findstring -fsanitize,$(CFLAGS)),)
testable: $(PORTABLE)
endif

$(BUILD)/portable/absent.ld: $(LIBRARY) make/portable.mk
	$(call say,GEN,$@) nm -u $< | awk '$$2 ~ /^($(PORTABLE_ABSENT))/ && !seen[$$2]++ { print $$2 " = jt_portable_lacks;" }' >$@

$(PORTABLE): $(PORTABLE_OBJECTS) $(LIBRARY) $(BUILD)/portable/absent.ld
	$(call say,LD,$@) $(CC) -static $(CFLAGS) $(LDFLAGS) $^ $(PORTABLE_WRAPPED:%=-Wl,--wrap=%) \
		$(shell pkg-config --static --libs $(PORTABLE_PACKAGES)) -lm -pthread -o $@

-include $(PORTABLE_OBJECTS:.o=.d)
