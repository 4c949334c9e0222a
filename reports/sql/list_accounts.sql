-- $1: an account with its descendants, or NULL for all.
WITH links AS (
    SELECT * FROM account_links(NULL)
), names AS (
    SELECT account FROM links UNION SELECT name FROM links WHERE role = 'parent' UNION SELECT account FROM allocation
)
SELECT json_build_object(
    'account', account, 'parent', min(name) FILTER (WHERE role = 'parent'),
    'members', coalesce(json_agg(name ORDER BY name) FILTER (WHERE role = 'member'), '[]'),
    'coordinators', coalesce(json_agg(name ORDER BY name) FILTER (WHERE role = 'coordinator'), '[]'))
FROM names LEFT JOIN links USING (account)
WHERE $1::text IS NULL OR account = $1 OR account IN (SELECT account FROM ancestry(NULL) WHERE ancestor = $1)
GROUP BY account
ORDER BY account
