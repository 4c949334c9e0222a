-- $1: whether this process has stored all that the nodes sent. If not, it has a backlog, and for a minute no other
-- process can speak for it.
INSERT INTO intake (read_until, behind_at)
VALUES (CASE WHEN $1::boolean THEN now() ELSE 'epoch' END, CASE WHEN NOT $1 THEN now() END)
ON CONFLICT (only_row) DO UPDATE
SET read_until = CASE WHEN NOT $1 OR intake.behind_at > now() - interval '1 minute' THEN intake.read_until
                      ELSE now() END,
    behind_at = coalesce(excluded.behind_at, intake.behind_at)
