-- A record that was set aside for a conflict leaves the list once it is stored.
DELETE FROM set_aside a
WHERE CASE WHEN is_conflict(place, owner, content) THEN
    EXISTS (SELECT FROM statement s
            WHERE s.raw_id = substring(place FROM '[^ ]+$')
              AND s.said::text = (convert_from(content, 'UTF8')::json -> 'data')::text) END
