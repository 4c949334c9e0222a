# make compat                  compares today's answers with those that earlier releases gave (tests/compat)
# make compat-set RELEASE=NAME   saves what today's programs store and answer, as tests/compat/NAME
.PHONY: compat compat-set
FIXED_CLOCK := $(BUILD)/tools/fixed_clock.so
testable: $(FIXED_CLOCK)

$(FIXED_CLOCK): tests/compat/fixed_clock.c
	$(call say,CC,$<) $(CC) -std=gnu11 -D_GNU_SOURCE $(WARNINGS) -fPIC -shared $< -o $@

compat: $(addprefix $(BUILD)/bin/,jobtally jobtally-collector jobtally-ingest jobtally-mail) $(FIXED_CLOCK)
	@$(PYTHON) -m pytest --build=$(BUILD) tests/compat $(PYTEST_FLAGS)

compat-set: all $(FIXED_CLOCK)
	@PYTHONPATH=tests $(PYTHON) tests/compat/make_set.py $(BUILD) $(or $(RELEASE),$(error Give RELEASE=NAME))
