-- $1, $2: observations, each with the start of a window of $3 ms. Their segments there, in that order. The records are
-- NULL after $4 bytes.
SELECT CASE WHEN sum(length(record)) OVER (ORDER BY place ROWS UNBOUNDED PRECEDING) <= $4::bigint
            THEN record END AS record,
       id AS observation_id
FROM unnest($1::bigint[], $2::bigint[]) WITH ORDINALITY AS wanted (id, since, place),
     LATERAL (SELECT record FROM segment
              WHERE observation_id = id AND at >= timestamptz 'epoch' + (since || ' ms')::interval
                AND at < timestamptz 'epoch' + (since + $3::bigint || ' ms')::interval
              ORDER BY at, checksum OFFSET 0) found
ORDER BY place
