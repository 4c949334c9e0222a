/* kafka_positions.h: how far each partition has been read. The database keeps that beside the records, and has the
 * last word: the group's committed offset only says where a consumer starts. So a restored database gets again
 * what it lacks, and what Kafka has removed meanwhile is reported in the table missed_offsets. One thread. */
#pragma once

#include "lib/db/connection.h"
#include "lib/net/kafka.h"

struct jt_positions;

struct jt_positions *jt_positions_new(rd_kafka_t *kafka, struct jt_kafka_health *health); /* borrows both */
void jt_positions_free(struct jt_positions *positions);                                   /* accepts NULL */

enum jt_admission { JT_COMES_AGAIN, JT_ADMITTED }; /* the first: drop it, as the consumer has been sent back */
/* To be shown every message, and every end of a partition. Returns an admission, or -1 if the database fails; the
 * message then comes again too. */
int jt_positions_admit(struct jt_positions *positions, struct jt_db *db, const rd_kafka_message_t *message,
                       struct jt_error *err);
/* Call it only when all that was admitted is committed in the database. Notes that there, and then in Kafka. */
int jt_positions_commit(struct jt_positions *positions, struct jt_db *db, struct jt_error *err);
/* Whether there are partitions assigned, and each has been read to its end. */
bool jt_positions_at_end(struct jt_positions *positions);
bool jt_positions_missed_any(const struct jt_positions *positions);
