-- Records an attempt at one job key that is to be derived alone, and takes the session's lock on it. The row itself
-- stays free, so writers of new facts do not wait; they change its version. Owners take turns, after $1. With $2, only
-- that owner's keys are taken. Keys that are not due come later, and for an hour so does one on which a process died.
-- With $3, such a key also rests first, so that a burst of kills from outside cannot use up an innocent job's attempts.
WITH next AS (
    SELECT ctid, due_at, hashtext(concat_ws(' ', cluster, raw_id, owner)) AS lock FROM unsettled
    WHERE attempts > 0 AND ($2::text IS NULL OR owner = $2) AND (attempts = 1 OR retry_at <= now() OR NOT $3::boolean)
    ORDER BY attempts > 1 AND due_at > now(), due_at > now(), owner <= $1, owner, due_at
    LIMIT 64 FOR UPDATE SKIP LOCKED
), taken AS MATERIALIZED (
    SELECT * FROM next WHERE pg_try_advisory_lock(1785684597, lock) LIMIT 1
)
UPDATE unsettled u SET attempts = attempts + 1, due_at = now() + interval '1 hour', refresh_at = NULL,
                       retry_at = now() + interval '30 seconds'
FROM taken WHERE u.ctid = taken.ctid
RETURNING json_build_object('cluster', cluster, 'raw_id', raw_id, 'owner', owner, 'attempts', attempts, 'lock', lock,
                            'version', u.xmin::text, 'refresh', taken.due_at > now() AND taken.due_at < 'infinity')
