-- $1, $2: the viewer's user and accounts.
-- $3: an account, or NULL for all. Revoked grants too.
SELECT json_build_object(
    'id', id, 'account', account, 'unit', unit, 'granted_hours', (amount_us / 3600000000.0)::float8,
    'from', from_day, 'to', to_day, 'reason', a.reason, 'author', granted_by,
    'posted', to_char(granted_at, 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"'),
    'revoked', CASE WHEN r.id IS NOT NULL THEN json_build_object(
        'reason', r.reason, 'author', revoked_by, 'posted', to_char(revoked_at, 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"')) END)
FROM allocation a LEFT JOIN revocation r USING (id), sees_funds($1, $2, account)
WHERE $3::text IS NULL OR account = $3
ORDER BY id
