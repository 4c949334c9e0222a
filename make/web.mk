# The text of reports/web/NAME.css or NAME.js becomes the string jt_NAME_css or jt_NAME_js.
WEB_OBJECTS := $(patsubst %,$(BUILD)/obj/%.o,$(wildcard reports/web/*.css reports/web/*.js))
$(LIBRARY): $(WEB_OBJECTS)
$(WEB_OBJECTS): $(BUILD)/obj/%.o: % make/web.mk
	$(call embed,WEB,jt_$(subst .,_,$(notdir $*)))
