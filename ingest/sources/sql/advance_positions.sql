-- $1: partitions as JSON, each read from first_offset to next_offset. Returns those whose position is before
-- first_offset or missing, and stays so: this database has lost what it once confirmed.
WITH given AS (
    SELECT * FROM json_to_recordset($1::json) AS g (topic text, partition integer, first_offset bigint, next_offset bigint)
), held AS ( -- in order, so that two writers cannot deadlock
    SELECT g.* FROM kafka_position p JOIN given g USING (topic, partition)
    WHERE p.next_offset >= g.first_offset ORDER BY topic, partition FOR UPDATE OF p
), moved AS (
    UPDATE kafka_position p SET next_offset = h.next_offset FROM held h
    WHERE (p.topic, p.partition) = (h.topic, h.partition) AND p.next_offset < h.next_offset
)
SELECT json_build_object('topic', topic, 'partition', partition) FROM (TABLE given EXCEPT TABLE held) behind
