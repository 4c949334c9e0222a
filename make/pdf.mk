# cairo and pango are loaded when a PDF is drawn, so only their headers are needed here and nothing links to them.
JT_CPPFLAGS += $(patsubst -I%,-isystem %,$(shell pkg-config --silence-errors --cflags-only-I pangocairo))
