-- $1 cluster, $2 raw id, $3 owner, $4 why it could not be derived. New facts about the key make it due earlier.
INSERT INTO unsettled VALUES ($1, $2, $3, now() + interval '1 hour', $4)
