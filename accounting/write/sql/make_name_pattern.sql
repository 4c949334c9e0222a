-- $1: a user's name. A regular expression for it as a word, except where it is part of another known user's name, as
-- bob is of bob.smith.
WITH word (pattern) AS (
    SELECT '(?<![A-Za-z0-9])' || regexp_replace($1::text, '\W', '\\\&', 'g') || '(?![A-Za-z0-9])'
), known (name) AS (
    SELECT "user" COLLATE "default" FROM run UNION SELECT subject FROM token WHERE scope = 'user'
    UNION SELECT subject FROM sign_in WHERE scope <> 'account'
    UNION SELECT name FROM account_change WHERE role <> 'parent'
), others (head, tail) AS (
    SELECT regexp_replace(left(name, upto), '\W', '\\\&', 'g'), regexp_replace(substr(name, upto + 1), '\W', '\\\&', 'g')
    FROM known, word, LATERAL (SELECT strpos(lower(name), lower($1)) + length($1) - 1) place (upto)
    WHERE name ~* pattern AND lower(name) <> lower($1)
)
SELECT to_json(pattern || coalesce((SELECT string_agg(format('(?!(?<=%s)%s)', head, tail), '') FROM others), ''))
FROM word
