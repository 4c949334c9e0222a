#include "cli/mail/message.h"

#include <glib.h>
#include <string.h>

#define BOUNDARY "=_jobtally" /* base64 has no underscore */

enum { ADDRESS_MAX = 254, SUBJECT_CHARACTERS = 400, WORD_BYTES = 39, LINE_BYTES = 57 };

bool jt_mail_is_address(const char *text)
{
    return (g_ascii_isalnum(*text) || *text == '_') && strlen(text) <= ADDRESS_MAX &&
           !text[strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._+-='@")];
}

static void add_base64(struct jt_buffer *out, const char *before, const char *bytes, size_t size, const char *after)
{
    g_autofree char *encoded = g_base64_encode((const guchar *)bytes, size);
    jt_buffer_printf(out, "%s%s%s", before, encoded, after);
}

/* A name that looks like an encoded word is encoded too, or a reader would decode it into anything. */
static void add_subject(struct jt_buffer *out, const char *subject)
{
    g_autofree char *safe = jt_text_printable(subject);
    if (g_utf8_strlen(safe, -1) > SUBJECT_CHARACTERS)
        g_strlcpy(g_utf8_offset_to_pointer(safe, SUBJECT_CHARACTERS - 3), "...", 4);
    jt_buffer_puts(out, "Subject:");
    if (g_str_is_ascii(safe) && !strstr(safe, "=?")) {
        jt_buffer_printf(out, " %s\n", safe);
    } else {
        for (const char *from = safe, *to; *from; from = to) {
            for (to = from; *to && g_utf8_next_char(to) - from <= WORD_BYTES;)
                to = g_utf8_next_char(to);
            add_base64(out, " =?UTF-8?B?", from, (size_t)(to - from), "?=\n");
        }
    }
}

static void add_part(struct jt_buffer *out, const char *subtype, const char *text)
{
    jt_buffer_printf(out, "Content-Type: text/%s; charset=utf-8\nContent-Transfer-Encoding: base64\n\n", subtype);
    g_autoptr(GString) lines = g_string_new(text);
    g_string_replace(lines, "\n", "\r\n", 0); /* encoded text must have the line ends of the wire */
    for (size_t at = 0; at < lines->len; at += LINE_BYTES)
        add_base64(out, "", lines->str + at, MIN(lines->len - at, LINE_BYTES), "\n");
}

void jt_mail_write(const struct jt_mail *mail, const char *text, const char *html, const char *file_name,
                   struct jt_buffer *out)
{
    g_autofree char *to = jt_strings_join(&mail->to, ",\n ");
    if (mail->from)
        jt_buffer_printf(out, "From: %s\n", mail->from);
    jt_buffer_printf(out, "To: %s\n", to);
    add_subject(out, mail->subject);
    jt_buffer_puts(out, "Auto-Submitted: auto-generated\nMIME-Version: 1.0\n");
    if (!html) {
        add_part(out, "plain", text);
        return;
    }
    /* The page is attached, because mail readers do not draw the SVG in an HTML body. */
    jt_buffer_puts(out, "Content-Type: multipart/mixed; boundary=\"" BOUNDARY "\"\n\n--" BOUNDARY "\n");
    add_part(out, "plain", text);
    jt_buffer_printf(out, "--" BOUNDARY "\nContent-Disposition: attachment; filename=%s\n", file_name);
    add_part(out, "html", html);
    jt_buffer_puts(out, "--" BOUNDARY "--\n");
}
