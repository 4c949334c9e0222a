-- $1: how to read records that are set aside, as JSON. The digest is that of add_set_aside.sql.
-- Rows are locked in order, so that two imports of one file cannot deadlock.
UPDATE set_aside SET reading = found.reading
FROM (SELECT digest, r.reading
      FROM json_to_recordset($1::json) AS r (content text, reading json)
      JOIN set_aside s ON digest = sha256(convert_to(':' || r.content, 'UTF8'))
      WHERE s.reading IS NULL ORDER BY 1 FOR UPDATE OF s) found
WHERE set_aside.digest = found.digest
