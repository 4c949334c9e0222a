/* table.h: rows of a document as an aligned table. */
#pragma once

#include "lib/base/buffer.h"
#include "reports/render/cells.h"

void jt_table_add(struct jt_buffer *out, const struct jt_list_column *headings, const json_t *rows);
/* The table alone, or a line that says if_empty. The caller frees it. */
char *jt_table_or(const struct jt_list_column *headings, const json_t *rows, const char *if_empty);
