-- $1: a partition. Its chunks after those of the observation $2. The records are NULL after $3 bytes.
SELECT CASE WHEN sum(length(record)) OVER earlier - length(record) <= $3::bigint THEN record END AS record,
       observation_id, at, checksum
FROM chunk WHERE part = $1::integer AND observation_id > $2::bigint
WINDOW earlier AS (ORDER BY observation_id, at, checksum ROWS UNBOUNDED PRECEDING)
ORDER BY observation_id, at, checksum
