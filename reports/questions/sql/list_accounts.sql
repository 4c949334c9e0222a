-- $1, $2: the viewer's user and accounts.
-- $3: an account with its descendants, or NULL for all. A member is not told of the other members.
WITH links AS (
    SELECT * FROM account_links(NULL)
), names AS (
    SELECT account FROM links UNION SELECT name FROM links WHERE role = 'parent' UNION SELECT account FROM allocation
)
SELECT json_build_object(
    'account', account, 'parent', min(name) FILTER (WHERE role = 'parent'),
    'members', coalesce(json_agg(name ORDER BY name) FILTER (WHERE role = 'member' AND sees($1, $2, name, account)), '[]'),
    'coordinators', coalesce(json_agg(name ORDER BY name) FILTER (WHERE role = 'coordinator'), '[]'))
FROM names LEFT JOIN links USING (account), sees_funds($1, $2, account)
WHERE $3::text IS NULL OR account = $3 OR account IN (SELECT account FROM descendants(ARRAY[$3], NULL))
GROUP BY account
ORDER BY account
