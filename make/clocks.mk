# Libraries that tests preload, to step or drive a program's clock.
testable: $(BUILD)/tools/clock_step.so $(BUILD)/tools/driven_clock.so

$(BUILD)/tools/clock_step.so $(BUILD)/tools/driven_clock.so: $(BUILD)/tools/%.so: tests/tools/preload/%.c
	$(call say,CC,$<) $(CC) -std=gnu11 -D_GNU_SOURCE $(WARNINGS) -fPIC -shared $< -o $@
