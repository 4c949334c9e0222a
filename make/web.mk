# The text of reports/web/NAME.css or NAME.js becomes the string jt_NAME_css or jt_NAME_js.
WEB_OBJECTS := $(patsubst %,$(BUILD)/obj/%.o,$(wildcard reports/web/*.css reports/web/*.js))
$(LIBRARY): $(WEB_OBJECTS)
$(WEB_OBJECTS): $(BUILD)/obj/%.o: % make/web.mk
	$(call say,WEB,$<) { echo 'const char jt_$(subst .,_,$(notdir $*))[] = {'; od -An -v -td1 $< | sed 's/[0-9]\+/&,/g'; echo '0 };'; } | \
		$(CC) $(CFLAGS) -x c -c - -o $@
