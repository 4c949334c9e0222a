-- $1: a user's name. $2: the same as a word, for regular expressions. The names that hold it and are not renamed.
SELECT json_build_object('kind', kind, 'name', name)
FROM (SELECT kind, value COLLATE "C" AS name
      FROM run, LATERAL (VALUES ('account', account), ('partition', partition), ('QOS', qos), ('cluster', cluster),
                                ('reservation', reservation), ('constraint', constraints), ('hosts', hosts),
                                ('job id', job_id), ('job name', name)) AS named (kind, value)
      WHERE strpos(lower(concat(account, partition, qos, cluster, reservation, constraints, hosts, job_id, name)
                         COLLATE "default"), lower($1::text)) > 0
      UNION SELECT 'account', account FROM allocation
      UNION SELECT 'account', account FROM ledger
      UNION SELECT 'account', unnest(ARRAY[account, name]) FROM account_change
      UNION SELECT 'line of rates', regexp_split_to_table(text, '\n') FROM rate_version) names
WHERE name ~* $2::text
ORDER BY kind COLLATE "C", name
