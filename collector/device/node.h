/* node.h: the sources that count for the whole node, and when each is read. Times are monotonic. */
#pragma once

#include "collector/device/source.h"

enum { JT_SOURCES = 6 };

struct jt_node {
    struct jt_source sources[JT_SOURCES];
};
void jt_node_init(struct jt_node *node, const struct jt_settings *settings);
void jt_node_free(struct jt_node *node);
void jt_node_describe(const struct jt_settings *settings, struct jt_buffer *text);

/* Reads each source whose last reading is at least that old. */
void jt_node_read(struct jt_node *node, int64_t now, int64_t age);
/* Reads only what cannot wait for a sample. Returns when to call again, or unknown. */
int64_t jt_node_poll(struct jt_node *node, int64_t now);
/* For when the last job has left: what happens until the next reading is counted for nobody. */
void jt_node_rest(struct jt_node *node);

struct jt_node_share {
    struct jt_share columns[JT_SOURCES][JT_SOURCE_METERS];
};
void jt_node_share_begin(struct jt_node_share *share, const struct jt_node *node, const struct jt_series *earlier);
void jt_node_share_note(struct jt_node_share *share, const struct jt_node *node, struct jt_recorder *recorder);
