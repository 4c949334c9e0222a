# jobtally-mail is a program of its own because Slurm's MailProg takes no arguments.
MAIL_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard cli/mail/*.c))

all testable: $(BUILD)/bin/jobtally-mail
$(BUILD)/bin/jobtally-mail: $(MAIL_OBJECTS) $(LIBRARY)
	$(call link,$(NODE_PACKAGES) $(SERVER_PACKAGES) $(CLIENT_PACKAGES))

-include $(MAIL_OBJECTS:.o=.d)
