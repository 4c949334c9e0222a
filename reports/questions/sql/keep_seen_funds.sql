-- $1, $2: the viewer's user and accounts. $3: a JSON array of objects that each have an account.
-- Those whose funds the viewer may see, unchanged and in order.
SELECT item FROM json_array_elements($3::json) WITH ORDINALITY AS items (item, place)
WHERE sees_funds($1, $2, item->>'account')
ORDER BY place
