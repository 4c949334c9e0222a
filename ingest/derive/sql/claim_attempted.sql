-- Like claim_unsettled.sql, for the job keys $1 to $3, whose first attempt has just been recorded.
-- One plan fits all values.
SELECT cluster, raw_id, owner, u.ctid::text AS row
FROM unnest($1::text[], $2::text[], $3::text[]) WITH ORDINALITY AS k (cluster, raw_id, owner, place)
JOIN unsettled u USING (cluster, raw_id, owner)
WHERE attempts = 1
ORDER BY place FOR UPDATE OF u SKIP LOCKED
