-- $1 to $3: job keys. With each key's place in the list, from 0: its scheduler records, and a row of NULLs if a node
-- saw it. $4: the keys' job ids, or NULL. With them come the records that are not a key's own but may be of its job:
-- those of its raw id on other clusters, and those of an array task or component with and without its raw id.
-- One plan fits all values.
SELECT place - 1 AS place, facts.*
FROM unnest($1::text[], $2::text[], $3::text[], $4::text[]) WITH ORDINALITY AS k (cluster, raw_id, owner, job_id, place),
     LATERAL (SELECT digest, said, only_imported, xmin::text::bigint AS version, s.cluster = k.cluster AS own
              FROM statement s
              WHERE k.owner = '' AND s.raw_id = k.raw_id AND (k.job_id IS NOT NULL OR s.cluster = k.cluster)
              UNION ALL
              SELECT digest, said, NULL, NULL, false FROM statement s WHERE k.job_id <> k.raw_id AND s.raw_id = k.job_id
              UNION ALL
              SELECT digest, said, NULL, NULL, false
              FROM (SELECT DISTINCT r.raw_id, r.cluster FROM run r
                    WHERE k.job_id = k.raw_id AND strpos(k.job_id, '_') + strpos(k.job_id, '+') > 0
                      AND r.job_id = k.job_id AND r.job_id <> r.raw_id AND r.owner = '') task,
                   LATERAL (SELECT * FROM statement s WHERE (s.raw_id, s.cluster) = (task.raw_id, task.cluster) OFFSET 0) s
              UNION ALL
              (SELECT NULL, NULL, NULL, NULL, true FROM observation o
               WHERE (o.cluster, o.raw_id, o.owner) = (k.cluster, k.raw_id, k.owner) LIMIT 1)) facts
