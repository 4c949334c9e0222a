-- $1: an export's imports, as JSON. One that was undone there is undone here.
UPDATE import SET undone = true
WHERE NOT undone AND id IN (SELECT id FROM json_populate_recordset(NULL::import, $1::json) WHERE undone)
