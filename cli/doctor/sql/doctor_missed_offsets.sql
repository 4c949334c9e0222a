-- $1: how far to look back.
SELECT json_build_object('topic', topic, 'found_at', max(found_at), 'messages', sum(messages))
FROM missed_messages WHERE found_at > now() - $1::interval
GROUP BY topic ORDER BY topic
