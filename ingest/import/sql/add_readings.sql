-- $1: how to read records that are set aside, as JSON. The digest is that of add_set_aside.sql.
INSERT INTO set_aside_reading
SELECT digest, reading
FROM json_to_recordset($1::json) AS r (content text, reading json)
JOIN set_aside ON digest = sha256(convert_to(':' || r.content, 'UTF8'))
ORDER BY 1
ON CONFLICT DO NOTHING
