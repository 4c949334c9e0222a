-- $1 cluster, $2 raw id, $3 owner, $4 why it could not be settled. New facts about it bring it forward again.
INSERT INTO unsettled VALUES ($1, $2, $3, now() + interval '1 hour', $4)
