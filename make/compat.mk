# make compat-set adds a set of today's formats to tests/compat, named after the newest migration.
.PHONY: compat-set
compat-set: all
	@PYTHONPATH=tests $(PYTHON) tests/compat/make_set.py $(BUILD) \
		schema-$(firstword $(subst _, ,$(notdir $(lastword $(sort $(wildcard schema/[0-9]*.sql))))))
