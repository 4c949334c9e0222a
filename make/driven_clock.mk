testable: $(BUILD)/tools/driven_clock.so

$(BUILD)/tools/driven_clock.so: tests/tools/preload/driven_clock.c
	$(call say,CC,$<) $(CC) -std=gnu11 -D_GNU_SOURCE $(WARNINGS) -fPIC -shared $< -o $@
