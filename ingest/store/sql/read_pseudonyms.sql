-- $1: the version of the pseudonyms that the caller has cached. Gives no row if that is still current.
SELECT json_build_object('version', version, 'rows', (SELECT json_agg(p ORDER BY until) FROM pseudonym p))
FROM (SELECT concat(count(*), ' ', max(until)) AS version FROM pseudonym) latest
WHERE version IS DISTINCT FROM $1::text
