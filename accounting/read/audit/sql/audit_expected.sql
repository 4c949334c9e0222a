-- $1: for each cluster of a dump, the first_end, last_end and last_start of its finished runs, in ms. Gives the stored
-- runs that the dump must hold, whether it lists the runs that overlap a period or those that ended in it.
SELECT json_build_object('cluster', cluster, 'job_id', job_id, 'started_at', started_at, 'charged_us', charged_us,
                         'source', source, 'hash', hashtextextended(concat_ws(' ', cluster, raw_id, ordinal), 0))
FROM json_each($1::json) span, json_to_record(span.value) AS ms (first_end bigint, last_end bigint, last_start bigint), run r
WHERE cluster = span.key AND booked AND owner = '' AND started_at <= to_timestamp(last_start / 1000.0)
  AND ended_at BETWEEN to_timestamp(first_end / 1000.0) AND to_timestamp(last_end / 1000.0)
  AND NOT EXISTS (SELECT FROM unsettled u WHERE (u.cluster, u.raw_id, u.owner) = (r.cluster, r.raw_id, r.owner))
ORDER BY cluster, started_at, raw_id
