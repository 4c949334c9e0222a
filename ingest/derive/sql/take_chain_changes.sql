-- Empties chain_change. Gives the timed-out runs whose links may have changed, as the parameters of link_chains.sql,
-- or no row if there are none. $1: the longest time from one link's end to the next one's start.
WITH taken AS (
    DELETE FROM chain_change RETURNING *
), changed AS (
    SELECT repeat_key, min(first_start) - $1::interval AS since, max(last_start) AS until
    FROM taken, unnest(repeat_keys) repeat_key GROUP BY 1
), touched AS (
    SELECT repeat_key, started_at, ended_at
    FROM changed c,
         LATERAL (SELECT started_at, ended_at FROM run
                  WHERE state = 'timeout' AND repeat_key = c.repeat_key AND ended_at >= since AND started_at <= until
                  UNION ALL
                  SELECT started_at, ended_at FROM chain_link
                  WHERE repeat_key = c.repeat_key AND ended_at >= since AND started_at <= until OFFSET 0) t
), scope AS (
    SELECT array_agg(DISTINCT repeat_key) AS keys, min(started_at) AS since, max(ended_at) AS until
    FROM touched HAVING count(*) > 0
)
SELECT json_build_object('keys', keys::text, 'since', since, 'until', until, 'users',
                         ARRAY(SELECT DISTINCT "user" FROM unnest(keys) k,
                                      LATERAL (SELECT "user" FROM run
                                               WHERE state = 'timeout' AND repeat_key = k
                                                 AND ended_at BETWEEN since AND until OFFSET 0) r)::text)
FROM scope
