-- $1, $2: clusters and raw ids, a word each for every job key. The places, from 0, of those with any stored fact.
SELECT place - 1
FROM unnest(string_to_array($1, ' '), string_to_array($2, ' ')) WITH ORDINALITY AS k (cluster, raw_id, place)
WHERE EXISTS (SELECT FROM statement s WHERE (s.cluster, s.raw_id) = (k.cluster, k.raw_id) OFFSET 0)
   OR EXISTS (SELECT FROM observation o WHERE (o.cluster, o.raw_id, o.owner) = (k.cluster, k.raw_id, '') OFFSET 0)
