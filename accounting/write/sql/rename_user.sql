-- $1: a user's name. $2: the uid, or NULL. $3: the pseudonym. $4: the name as a word, for regular expressions.
-- Renames the user wherever a column has the name, and queues their jobs. Deriving then renames the rest of each run,
-- and drops the runs that are under the old owner.
WITH runs AS (
    UPDATE run SET "user" = $3 WHERE "user" IN ($1::text, $2::text) RETURNING cluster, raw_id, owner
), observations AS (
    UPDATE observation SET owner = $3 WHERE owner IN ($1, $2) RETURNING cluster, raw_id, owner
), marked AS (
    INSERT INTO unsettled (cluster, raw_id, owner, due_at)
    SELECT *, now() FROM (TABLE runs UNION TABLE observations
                          UNION SELECT cluster, raw_id, owner FROM unsettled WHERE owner IN ($1, $2)) keys
    ON CONFLICT (cluster, raw_id, owner) DO UPDATE SET due_at = excluded.due_at
), entries AS (
    UPDATE ledger SET "user" = CASE WHEN "user" IN ($1, $2) THEN $3 ELSE "user" END,
                      owner = CASE WHEN owner IN ($1, $2) THEN $3 ELSE owner END,
                      author = CASE WHEN author IN ($1, $2) THEN $3 ELSE author END,
                      reason = regexp_replace(reason, $4, $3, 'gi')
    WHERE ARRAY["user", owner, author] && ARRAY[$1, $2] OR reason ~* $4 RETURNING 1
), grants AS (
    UPDATE allocation SET granted_by = CASE WHEN granted_by IN ($1, $2) THEN $3 ELSE granted_by END,
                          reason = regexp_replace(reason, $4, $3, 'gi')
    WHERE granted_by IN ($1, $2) OR reason ~* $4 RETURNING 1
), revocations AS (
    UPDATE revocation SET revoked_by = CASE WHEN revoked_by IN ($1, $2) THEN $3 ELSE revoked_by END,
                          reason = regexp_replace(reason, $4, $3, 'gi')
    WHERE revoked_by IN ($1, $2) OR reason ~* $4 RETURNING 1
), links AS (
    UPDATE account_change SET name = CASE WHEN role <> 'parent' AND name IN ($1, $2) THEN $3 ELSE name END,
                              changed_by = CASE WHEN changed_by IN ($1, $2) THEN $3 ELSE changed_by END
    WHERE (role <> 'parent' AND name IN ($1, $2)) OR changed_by IN ($1, $2) RETURNING 1
), rates AS (
    UPDATE rate_version SET loaded_by = $3 WHERE loaded_by IN ($1, $2) RETURNING 1
), imports AS (
    UPDATE import SET author = CASE WHEN author IN ($1, $2) THEN $3 ELSE author END,
                      file = regexp_replace(file, $4, $3, 'gi')
    WHERE author IN ($1, $2) OR file ~* $4 RETURNING 1
), tokens AS (
    UPDATE token SET name = regexp_replace(name, $4, $3, 'gi'), revoked_at = coalesce(revoked_at, now()),
                     subject = CASE WHEN scope = 'user' AND subject IN ($1, $2) THEN $3 ELSE subject END
    WHERE (scope = 'user' AND subject IN ($1, $2)) OR name ~* $4 RETURNING 1
), sign_ins AS (
    DELETE FROM sign_in WHERE subject = $2 OR subject ~* $4
)
SELECT json_build_object(
    'runs', (SELECT count(*) FROM runs), 'ledger_entries', (SELECT count(*) FROM entries),
    'other_entries', (SELECT count(*) FROM (TABLE grants UNION ALL TABLE revocations UNION ALL TABLE links
                                            UNION ALL TABLE rates UNION ALL TABLE imports) others),
    'tokens', (SELECT count(*) FROM tokens))
