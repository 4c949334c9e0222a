/* message.h: a mail, as sendmail takes it on its standard input. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/text.h"

struct jt_mail {
    const char *from;     /* NULL leaves it to sendmail */
    struct jt_strings to; /* each passes jt_mail_is_address, as from does */
    const char *subject;  /* any bytes */
};

/* Whether it is a plain user or user@domain: nothing that sendmail could take for an option, file or command. */
bool jt_mail_is_address(const char *text);
/* text and html are UTF-8. html, unless it is NULL, is attached under file_name, which must need no quoting. */
void jt_mail_write(const struct jt_mail *mail, const char *text, const char *html, const char *file_name,
                   struct jt_buffer *out);
