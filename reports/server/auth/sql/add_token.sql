-- $1: the hash. $2: the name. $3, $4: the scope and its subject. $5: milliseconds that it lasts, or NULL.
INSERT INTO token (hash, name, scope, subject, expires_at)
VALUES (decode($1, 'hex'), $2, $3, $4, now() + $5::bigint * interval '1 millisecond')
