#include "lib/http/gzip.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#define ZLIB_CONST
#include <zlib.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"

struct jt_gzip {
    z_stream z;
};

bool jt_gzip_is_accepted(const struct jt_http_request *request)
{
    struct jt_strings codings = { 0 };
    bool accepted = false;
    jt_strings_split(&codings, jt_http_header(request, "Accept-Encoding"), ",");
    for (size_t i = 0; i < codings.count; i++) {
        const char *coding = codings.items[i], *weight = strcasestr(coding, "q=");
        if (strcspn(coding, "; \t") == 4 && strncasecmp(coding, "gzip", 4) == 0)
            accepted = !weight || g_ascii_strtod(weight + 2, NULL) > 0;
    }
    jt_strings_free(&codings);
    return accepted;
}

struct jt_gzip *jt_gzip_new(void)
{
    enum { WITH_GZIP_HEADER = 16, MEMORY_LEVEL = 8 };
    struct jt_gzip *gzip = jt_alloc(1, sizeof *gzip);
    if (deflateInit2(&gzip->z, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + WITH_GZIP_HEADER, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        abort(); /* out of memory */
    return gzip;
}

void jt_gzip_add(struct jt_gzip *gzip, const char *bytes, size_t size, bool last, struct jt_buffer *out)
{
    unsigned char piece[16384];
    gzip->z.next_in = (const unsigned char *)bytes;
    do {
        unsigned more = gzip->z.avail_in ? 0 : (unsigned)MIN(size, G_MAXINT);
        gzip->z.avail_in += more;
        size -= more;
        gzip->z.next_out = piece;
        gzip->z.avail_out = sizeof piece;
        deflate(&gzip->z, last && !size ? Z_FINISH : Z_NO_FLUSH);
        jt_buffer_add(out, piece, sizeof piece - gzip->z.avail_out);
    } while (size || !gzip->z.avail_out);
}

void jt_gzip_free(struct jt_gzip *gzip)
{
    if (gzip)
        deflateEnd(&gzip->z);
    free(gzip);
}
