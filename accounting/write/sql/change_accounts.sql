-- $1: { author, changes: [ { account, role, name, holds } ] }. Stores those that change something, a row for each.
INSERT INTO account_change (account, role, name, holds, changed_by)
SELECT DISTINCT account, role, name, c.holds, $1::json ->> 'author'
FROM json_populate_recordset(NULL::account_change, $1::json -> 'changes') c
     LEFT JOIN account_links(NULL) present USING (account, role, name)
WHERE c.holds <> (present.id IS NOT NULL)
ORDER BY 1, 2, 4, 3
RETURNING id
