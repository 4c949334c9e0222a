#include "lib/base/encoding.h"

#include <errno.h>
#include <iconv.h>
#include <stdint.h>
#include <string.h>
#include <wchar.h>

#include "lib/base/memory.h"

struct jt_decoder {
    iconv_t converter;
    const char *encoding;
};

int jt_encoding_check(const char *encoding, struct jt_error *err)
{
    if (!encoding)
        return 0;
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter != -1)
        return iconv_close(converter);
    jt_fail(err, EINVAL, "there is no encoding \"%s\"", encoding);
    return jt_hint(err, "Give --encoding a name that \"iconv --list\" shows, such as ISO-8859-1 or UTF-16.");
}

struct jt_decoder *jt_decoder_new(const char *encoding)
{
    if (!encoding || strcasecmp(encoding, "UTF-8") == 0 || strcasecmp(encoding, "UTF8") == 0)
        return NULL;
    /* iconv's Shift_JIS has a yen sign and an overline in place of \ and ~, which would spoil JSON and sacct's
     * delimiters. */
    if (strcasecmp(encoding, "SHIFT_JIS") == 0 || strcasecmp(encoding, "SHIFT-JIS") == 0 ||
        strcasecmp(encoding, "SJIS") == 0)
        encoding = "CP932";
    struct jt_decoder *decoder = jt_alloc(1, sizeof *decoder);
    *decoder = (struct jt_decoder){ iconv_open("UTF-8", encoding), encoding };
    return decoder;
}

void jt_decoder_free(struct jt_decoder *decoder)
{
    if (decoder)
        iconv_close(decoder->converter);
    free(decoder);
}

size_t jt_decoder_add(struct jt_decoder *decoder, const char *bytes, size_t size, struct jt_buffer *out)
{
    if (!decoder) {
        jt_buffer_add(out, bytes, size);
        return 0;
    }
    for (;;) {
        char block[16384], *end = block;
        size_t room = sizeof block;
        int cause = iconv(decoder->converter, (char **)&bytes, &size, &end, &room) == (size_t)-1 ? errno : 0;
        jt_buffer_add(out, block, (size_t)(end - block));
        if (cause == EILSEQ) {
            /* Skipping half a unit of UTF-16 would garble all that follows. */
            size_t skipped = size > 2 && !jt_encoding_keeps_ascii(decoder->encoding) ? 2 : 1;
            jt_buffer_puts(out, JT_REPLACEMENT);
            bytes += skipped;
            size -= skipped;
        } else if (cause != E2BIG) {
            return size;
        }
    }
}

struct jt_buffer jt_decode(const char *encoding, const char *bytes, size_t size)
{
    struct jt_buffer text = { 0 };
    struct jt_decoder *decoder = jt_decoder_new(encoding);
    size_t left = jt_decoder_add(decoder, bytes, size, &text);
    jt_decoder_add(decoder, NULL, 0, &text);
    if (left)
        jt_buffer_puts(&text, JT_REPLACEMENT);
    jt_decoder_free(decoder);
    return text;
}

bool jt_encoding_keeps_ascii(const char *encoding)
{
    jt_autofree char *text = jt_decode(encoding, "a\n", 2).data;
    return strcmp(text, "a\n") == 0;
}

/* Returns the length of the character at text, or 0 for a stray byte. */
static size_t read_character(iconv_t converter, const char *text, wchar_t *code)
{
    char *in = (char *)text, *out = (char *)code;
    size_t left = strnlen(text, 4), room = sizeof *code;
    iconv(converter, &in, &left, &out, &room);
    return room == 0 && *code <= 0x10ffff ? (size_t)(in - text) : 0;
}

static char *clean(const char *text, bool printable)
{
    struct jt_buffer out = { 0 };
    iconv_t converter = NULL; /* glibc has this one built in, so it needs no locale and works in a static binary */
    const char *pending = text;
    for (size_t length; *text; text += length ? length : 1) {
        wchar_t code = (unsigned char)*text;
        if (code >= 0x80 && !converter)
            converter = iconv_open("WCHAR_T", "UTF-8");
        length = code < 0x80 ? 1 : read_character(converter, text, &code);
        bool control = code < 0x20 || (code >= 0x7f && code < 0xa0);
        bool direction = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
        if (length && !(printable && (control || direction)))
            continue;
        jt_buffer_add(&out, pending, (size_t)(text - pending));
        pending = text + (length ? length : 1);
        if (!printable)
            jt_buffer_puts(&out, JT_REPLACEMENT);
        else if (!length)
            jt_buffer_printf(&out, "\\x%02x", (unsigned char)*text);
        else
            jt_buffer_printf(&out, control ? "\\x%02x" : "\\u%04x", (unsigned)code);
    }
    if (converter)
        iconv_close(converter);
    if (!out.data)
        return jt_strdup(pending);
    jt_buffer_puts(&out, pending);
    return out.data;
}

char *jt_text_utf8(const char *text)
{
    return clean(text, false);
}

char *jt_text_printable(const char *text)
{
    return clean(text, true);
}
