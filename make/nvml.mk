# For the device tests: a stand-in for NVIDIA's library, as of a new and of an old driver, and a program that drives
# collector/devices.h from its standard input.
testable: $(addprefix $(BUILD)/tools/,nvml-stand-in.so nvml-stand-in-old.so drive_devices)

$(BUILD)/tools/nvml-stand-in-old.so: STAND_IN_FLAGS := -DOLD_DRIVER
$(BUILD)/tools/nvml-stand-in.so $(BUILD)/tools/nvml-stand-in-old.so: tests/stand_ins/nvml.c make/nvml.mk
	$(call say,CC,$@) $(CC) -std=gnu11 -D_GNU_SOURCE $(WARNINGS) $(CFLAGS) $(STAND_IN_FLAGS) -fPIC -shared $< -o $@

$(BUILD)/tools/drive_devices: $(BUILD)/obj/tests/support/drive_devices.o $(LIBRARY)
	$(call link,$(NODE_PACKAGES))
-include $(BUILD)/obj/tests/support/drive_devices.d

# On a machine with NVIDIA GPUs.
.PHONY: compare-nvidia-smi
compare-nvidia-smi: $(BUILD)/tools/drive_devices
	@PYTHONPATH=tests python3 -m support.compare_nvidia_smi $< $(COMPARE_FLAGS)
