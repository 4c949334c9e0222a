testable: $(BUILD)/tools/clock_step.so

$(BUILD)/tools/clock_step.so: tests/tools/preload/clock_step.c
	$(call say,CC,$<) $(CC) -std=gnu11 -D_GNU_SOURCE $(WARNINGS) -fPIC -shared $< -o $@
