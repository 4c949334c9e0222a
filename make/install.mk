# make install, or install-PART for some of it; make uninstall. See docs/admins/install.md.
PREFIX ?= /usr/local
PARTS := common collector server client spank
described = $(foreach name,$(1),$(BUILD)/bin/$(name) $(BUILD)/man/$(name).1 $(BUILD)/completion/$(name))

# These come from the programs' own declared syntax.
$(BUILD)/man/%.1: $(BUILD)/bin/%
	$(call say,MAN,$@) $< --print-manual >$@
$(BUILD)/man/jobtally.conf.5: $(BUILD)/bin/jobtally-collector model/findings/rules
	$(call say,MAN,$@) $< --print-settings-manual $(sort $(basename $(notdir $(wildcard model/findings/rules/*.c)))) >$@
$(BUILD)/completion/%: $(BUILD)/bin/%
	$(call say,GEN,$@) $< --print-completion >$@
# So that `sudo make install` has nothing left to make.
all: $(call described,$(PROGRAM_NAMES)) $(BUILD)/man/jobtally.conf.5
collector: $(call described,jobtally-collector) $(BUILD)/man/jobtally.conf.5

.PHONY: install uninstall $(PARTS:%=install-%)
install: $(addprefix install-,$(filter-out spank,$(PARTS))) $(if $(wildcard $(BUILD)/lib/jobtally.so),install-spank)
install-common: $(BUILD)/man/jobtally.conf.5
install-collector: $(call described,jobtally-collector)
install-server: $(call described,jobtally-ingest)
install-client: $(call described,jobtally jobtally-mail)
install-spank: spank

uninstall $(PARTS:%=install-%): export PREFIX := $(PREFIX)
$(PARTS:%=install-%): install-%:
	@scripts/install install $(BUILD) $*
uninstall:
	@scripts/install uninstall $(BUILD) $(PARTS)
