# make spank    build/lib/jobtally.so, the optional Slurm plug-in. It needs the headers of the Slurm that will load it.
SPANK := $(BUILD)/lib/jobtally.so

.PHONY: spank
spank: $(SPANK)
testable: $(if $(wildcard /usr/include/slurm/spank.h),$(SPANK))

# slurmstepd could not load a sanitized one.
$(SPANK): collector/hooks/spank/jobtally.c make/spank.mk
	$(call say,CC,$<) $(CC) -std=gnu11 -D_GNU_SOURCE $(CPPFLAGS) $(WARNINGS) $(filter-out -fsanitize%,$(CFLAGS)) \
		$(filter-out -fsanitize%,$(LDFLAGS)) -fPIC -shared $< -o $@

testable: $(if $(wildcard /usr/include/slurm/spank.h),$(BUILD)/tools/stepd_stand_in)
$(BUILD)/tools/stepd_stand_in: tests/support/stepd_stand_in.c collector/hooks/spank/jobtally.c
	$(call say,CC,$<) $(CC) -std=gnu11 -D_GNU_SOURCE $(CPPFLAGS) $(WARNINGS) $(CFLAGS) $^ -o $@
