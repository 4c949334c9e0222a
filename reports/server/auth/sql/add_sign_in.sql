-- $1: the hash. $2: whether it is a link. $3, $4, $5: the scope, its subject and its token's hash. $6: milliseconds
-- that it lasts. Those that have expired are cleared away meanwhile.
WITH cleared AS (DELETE FROM sign_in WHERE expires_at <= now())
INSERT INTO sign_in (hash, is_link, scope, subject, token, expires_at)
VALUES (decode($1, 'hex'), $2, $3, $4, decode($5, 'hex'), now() + $6::bigint * interval '1 millisecond')
