-- $1 topic, $2 partition, $3 its position, $4 the first offset that was missed before that, or $3 if none was.
WITH missed AS (
    INSERT INTO missed_offsets (topic, partition, first_offset, next_offset)
    SELECT $1::text, $2::integer, $4::bigint, $3::bigint WHERE $4 < $3
    ON CONFLICT DO NOTHING
)
INSERT INTO kafka_position VALUES ($1, $2, $3)
ON CONFLICT (topic, partition) DO UPDATE SET next_offset = excluded.next_offset
