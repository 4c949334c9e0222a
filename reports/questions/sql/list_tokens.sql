-- $1, $2: the viewer's user and accounts, of which an admin has neither.
-- The tokens that are not revoked. An expired one keeps its name until it is.
SELECT json_build_object('name', name, 'scope', scope, 'subject', subject,
                         'created', to_char(created_at, 'YYYY-MM-DD"T"HH24:MI:SS"Z"'),
                         'expires', to_char(expires_at, 'YYYY-MM-DD"T"HH24:MI:SS"Z"'),
                         'state', CASE WHEN expires_at <= now() THEN 'expired' ELSE 'valid' END)
FROM token WHERE revoked_at IS NULL AND $1::text IS NULL AND $2::text IS NULL ORDER BY name
