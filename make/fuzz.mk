# make fuzz builds the readers' targets with clang, and so those of the formats too.
$(BUILD)/reader_fuzz: | $(BUILD)/format_fuzz
$(BUILD)/format_fuzz: $(BUILD)/obj/tests/fuzz/format_fuzz.o $(LIBRARY)
	$(call link,$(NODE_PACKAGES) $(SERVER_PACKAGES))
-include $(wildcard $(BUILD)/obj/tests/fuzz/*.d)
