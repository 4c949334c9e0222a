-- $1: a partition. Its chunks after those of the observation $2.
SELECT record, observation_id FROM chunk WHERE part = $1::integer AND observation_id > $2::bigint
ORDER BY observation_id, at
