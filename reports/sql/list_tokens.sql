-- The tokens that are still valid.
SELECT json_build_object('name', name, 'scope', scope, 'subject', subject,
                         'created', to_char(created_at, 'YYYY-MM-DD"T"HH24:MI:SS"Z"'))
FROM token WHERE revoked_at IS NULL ORDER BY name
