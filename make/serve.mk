# The fixed part of the OpenAPI document becomes the string jt_openapi_json.
$(LIBRARY): $(BUILD)/obj/reports/service/openapi.json.o
$(BUILD)/obj/reports/service/openapi.json.o: reports/service/openapi.json make/serve.mk
	$(call embed,JSON,jt_openapi_json)

.PHONY: bench-serve
bench: bench-serve
bench-serve:
	@scripts/install-packages build test bench
	@$(MAKE) $(JOBS) all
	@PYTHONPATH=tests $(PYTHON) tests/bench/serve_speed.py $(BUILD)
