-- $1 the id, $2 whether it is a raw one, $3 cluster, $4 user, $5 a time by which it had started,
-- $6 whether it must be in the ledger, or else be a scheduler's.
-- The runs that this could mean, latest first. Only the first says what is left to refund. That is also bounded by the
-- net of the whole job key, which still counts a refund from before the run's start was corrected.
SELECT json_build_object(
    'cluster', cluster, 'raw_id', raw_id, 'owner', owner, 'ordinal', ordinal::text, 'started_at', started_at,
    'job_id', job_id, 'submitted_at', submitted_at, 'ended_at', ended_at, 'now', date_trunc('milliseconds', now()),
    'left_us', CASE WHEN row_number() OVER (ORDER BY started_at DESC, ordinal DESC) = 1 THEN (
        SELECT least(coalesce(sum(charged_us) FILTER (WHERE l.started_at = r.started_at), 0), sum(charged_us))
        FROM ledger l WHERE (l.cluster, l.raw_id, l.owner) = (r.cluster, r.raw_id, r.owner)) END)
FROM run r
WHERE CASE WHEN $6::boolean THEN booked ELSE owner = '' AND source <> 'collector' END
  AND ((raw_id = $1::text AND ($2::boolean OR job_id = raw_id)) OR (NOT $2 AND job_id = $1 AND job_id <> raw_id))
  AND ($3::text IS NULL OR cluster = $3) AND ($4::text IS NULL OR "user" = $4)
  AND ($5::timestamptz IS NULL OR started_at <= $5)
ORDER BY started_at DESC, ordinal DESC
