-- $1: a user's name. $2: the uid, or NULL. The digests of all that is set aside and may have to change.
SELECT to_json(encode(digest, 'hex')) FROM set_aside
WHERE EXISTS (SELECT FROM unnest(ARRAY[$1::text, $2::text]) AS name
              WHERE strpos(lower(concat_ws(' ', place, owner, reason, encode(content, 'escape'))), lower(name)) > 0
                 OR position(convert_to(name, 'UTF8') IN content) > 0)
