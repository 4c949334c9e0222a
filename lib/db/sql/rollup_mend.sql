-- $1: the first day from which a row was removed.
-- Deletes one level's rows that sum up nothing any more, and looks up the maximum of those that have lost theirs.
WITH emptied AS (
    DELETE FROM {table} WHERE day >= date_trunc('{span}', $1::timestamp)::date AND {count} = 0
)
UPDATE {table} kept SET removed_maximum = NULL, maximum = (
    SELECT max({maximum}) FROM {source}
    WHERE {condition} AND batch NOT IN (SELECT id FROM pending_batch)
      AND day = ANY (ARRAY(SELECT kept.day + generate_series(0, (kept.day + interval '1 {span}')::date - kept.day - 1)))
      AND ({key} = kept.{key} OR ({key} IS NULL AND kept.{key} IS NULL))
)
WHERE day >= date_trunc('{span}', $1::timestamp)::date AND {count} <> 0 AND removed_maximum >= maximum
