# The fixed part of the OpenAPI document becomes the string jt_openapi_json.
$(LIBRARY): $(BUILD)/obj/reports/service/openapi.json.o
$(BUILD)/obj/reports/service/openapi.json.o: reports/service/openapi.json make/serve.mk
	$(call say,JSON,$<) { echo 'const char jt_openapi_json[] = {'; od -An -v -td1 $< | sed 's/[0-9]\+/&,/g'; echo '0 };'; } | \
		$(CC) $(CFLAGS) -x c -c - -o $@

.PHONY: bench-serve
bench: bench-serve
bench-serve:
	@scripts/install-packages build test bench
	@$(MAKE) $(JOBS) all
	@PYTHONPATH=tests $(PYTHON) tests/bench/serve_speed.py $(BUILD)
