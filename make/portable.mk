# The static jobtally is linked from the same archive as the rest.
PORTABLE_PACKAGES := jansson inih zlib glib-2.0 munge
PORTABLE_WRAPPED := jt_db_open getpwuid_r getpwuid getpwnam_r getpwnam dlopen dlerror
# With no database these libraries are never called, though code that names them is linked.
PORTABLE_ABSENT := PQ|scols_|MHD_|rd_kafka_|ZSTD_

$(BUILD)/portable/absent.ld: $(LIBRARY) make/portable.mk
	$(call say,GEN,$@) nm -u $< | awk '$$2 ~ /^($(PORTABLE_ABSENT))/ && !seen[$$2]++ { print $$2 " = jt_portable_lacks;" }' >$@

$(PORTABLE): $(call objects,$(PORTABLE_SOURCES)) $(LIBRARY) $(BUILD)/portable/absent.ld
	$(call say,LD,$@) $(CC) -static $(CFLAGS) $(LDFLAGS) $^ $(PORTABLE_WRAPPED:%=-Wl,--wrap=%) \
		$(shell pkg-config --static --libs $(PORTABLE_PACKAGES)) -lm -pthread -o $@
