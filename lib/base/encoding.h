/* encoding.h: bytes become text here, through iconv. Nothing is guessed: an encoding is one of iconv's names, or
 * NULL for UTF-8. A stray byte is one that is no part of a character. Returned strings belong to the caller. */
#pragma once

#include <stdbool.h>

#include "lib/base/buffer.h"
#include "lib/base/error.h"

#define JT_BYTE_ORDER_MARK "\xef\xbb\xbf"
#define JT_REPLACEMENT "\xef\xbf\xbd" /* U+FFFD, which stands for a stray byte */
#define JT_ENCODING_HINT "Name the encoding with --encoding, such as ISO-8859-1, CP1252 or UTF-16."

int jt_encoding_check(const char *encoding, struct jt_error *err); /* fails if iconv does not know it */
bool jt_encoding_keeps_ascii(const char *encoding);                /* UTF-16, for one, does not */

/* Converts a stream to UTF-8, and replaces stray bytes. For UTF-8 itself the decoder is NULL, and passes stray
 * bytes on, so that what is set aside can be read again in another encoding. */
struct jt_decoder;
struct jt_decoder *jt_decoder_new(const char *checked_encoding);
/* Appends to out. Returns how many of the last bytes begin a character, and must come again with the next block.
 * NULL bytes end the stream. */
size_t jt_decoder_add(struct jt_decoder *decoder, const char *bytes, size_t size, struct jt_buffer *out);
void jt_decoder_free(struct jt_decoder *decoder);
/* The same for a whole text. */
struct jt_buffer jt_decode(const char *checked_encoding, const char *bytes, size_t size);

/* Valid UTF-8, with each stray byte replaced. */
char *jt_text_utf8(const char *text);
/* One line that is safe on a terminal: stray bytes, control and direction characters are spelled out, as \x1b. */
char *jt_text_printable(const char *text);
