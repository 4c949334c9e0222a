-- $1: rows of the table statement, as JSON, each with the version of the row that it replaces. `said` is null if it
-- stays. Returns a row for each that nobody else has changed since.
UPDATE statement s SET said = coalesce(new.said::json, s.said), only_imported = new.only_imported
FROM json_to_recordset($1::json)
     AS new (cluster text, raw_id text, digest bigint, said text, only_imported boolean, version xid)
WHERE (s.raw_id, s.cluster, s.digest) = (new.raw_id, new.cluster, new.digest) AND s.xmin = new.version
RETURNING 1
