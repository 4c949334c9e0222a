-- $1 cluster, $2 raw id, $3 owner, $4 host. Gives its segments a day more, and their time in full detail again.
UPDATE segment SET detailed_since = now() + interval '1 day'
WHERE detailed_since IS NOT NULL AND observation_id = ANY (ARRAY(
    SELECT id FROM observation WHERE (cluster, raw_id, owner, host) = ($1::text, $2::text, $3::text, $4::text)))
