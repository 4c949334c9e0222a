-- $1, $2: the viewer's user and accounts. $3: a JSON array of accounts.
-- The places, from 0 and in order, of those whose funds the viewer may see.
SELECT place - 1
FROM json_array_elements_text($3::json) WITH ORDINALITY AS items (account, place), sees_funds($1, $2, account)
ORDER BY place
