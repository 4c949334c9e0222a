/* lazy_lists.h: the long lists of a JSON document, whose items are made one at a time while it is written. As a
 * tree, 10,000 jobs would take hundreds of megabytes. In the document, an empty array stands for each such list. */
#pragma once

#include <jansson.h>

struct jt_item_maker {
    size_t count;
    json_t *(*make)(void *context, size_t index); /* returns a new reference */
    void *context;
    void (*free)(void *context); /* called when the list ends */
};

/* Starts as { 0 }, and must last until the document has been written. */
struct jt_lazy_lists {
    struct jt_lazy_list *items;
    size_t count;
};

/* Returns the array to put into the document. If lists is NULL, the items are made at once. */
json_t *jt_lazy_lists_add(struct jt_lazy_lists *lists, struct jt_item_maker maker);
void jt_lazy_lists_free(struct jt_lazy_lists *lists); /* ends the lists, the latest first */

typedef int jt_item_visitor(void *context, const json_t *item);
/* Visits the items of any array, lazy or not, and stops with -1 if the visitor returns that. lists may be NULL.
 * Lazy lists that are added while an item is made end with that item. */
int jt_lazy_lists_visit(struct jt_lazy_lists *lists, const json_t *array, jt_item_visitor *visit, void *context);
