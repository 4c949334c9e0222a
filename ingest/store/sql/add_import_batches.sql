-- $1: an import for each record. $2 to $4: the records' keys. A row takes at most 1,000, to keep an export's lines short.
INSERT INTO import_batch (import, cluster, records, raw_ids, digests)
SELECT import, cluster, count(*), array_agg(raw_id), array_agg(digest)
FROM unnest($1::integer[], $2::text[], $3::text[], $4::bigint[])
     WITH ORDINALITY AS brought (import, cluster, raw_id, digest, place)
GROUP BY import, cluster, (place - 1) / 1000
