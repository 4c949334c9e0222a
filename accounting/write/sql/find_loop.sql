-- The first account that is its own ancestor, if any. Only one that is not beneath a root can be.
WITH roots AS (
    SELECT name FROM account_parents(NULL) EXCEPT SELECT account FROM account_parents(NULL)
), rootless AS MATERIALIZED (
    SELECT account FROM account_parents(NULL) EXCEPT SELECT account FROM descendants(ARRAY(TABLE roots), NULL)
)
SELECT to_json(account) FROM rootless r WHERE account IN (SELECT * FROM ancestors(r.account, NULL)) ORDER BY account LIMIT 1
