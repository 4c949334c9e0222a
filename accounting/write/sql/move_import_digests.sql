-- $1, $2: the old and the new digests of records that were renamed. An old one could be used to test a guess at the name.
UPDATE import_batch b SET digests = changed.digests
FROM (SELECT id, array_agg(coalesce(new, digest) ORDER BY place) AS digests
      FROM import_batch, unnest(digests) WITH ORDINALITY AS listed (digest, place)
           LEFT JOIN unnest($1::bigint[], $2::bigint[]) AS moved (old, new) ON old = digest
      GROUP BY id HAVING count(new) > 0) changed
WHERE b.id = changed.id
