-- $1: a user's name. $2: the uid, or NULL. $3: the pseudonym, which the runs have already. All scheduler records
-- that may have to change.
SELECT json_build_object('digest', digest, 'said', said, 'only_imported', only_imported) FROM statement
WHERE strpos(lower(said::text), lower($1::text)) > 0 OR strpos(said::text, '"' || $2::text || '"') > 0
   OR (cluster, raw_id) IN (SELECT cluster, raw_id FROM run WHERE "user" = $3::text)
