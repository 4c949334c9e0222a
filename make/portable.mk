# The static jobtally. The linker takes from the archive only what the files in cli/portable use and do not define
# themselves, so this link fails if one of its commands comes to need the database or the server.
PORTABLE_PACKAGES := jansson inih zlib libzstd glib-2.0

$(PORTABLE): $(call objects,$(PORTABLE_SOURCES)) $(LIBRARY)
	$(call say,LD,$@) $(CC) -static $(CFLAGS) $(LDFLAGS) $^ \
		$(shell pkg-config --static --libs $(PORTABLE_PACKAGES)) -lm -pthread -o $@
