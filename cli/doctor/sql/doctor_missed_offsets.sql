-- $1: how far to look back. Two ingest processes may note ranges that overlap, so each counts only what it adds.
SELECT json_build_object('topic', topic, 'found_at', max(found_at),
                         'messages', sum(greatest(next_offset - greatest(first_offset, counted_to), 0)))
FROM (SELECT *, max(next_offset) OVER (PARTITION BY topic, partition ORDER BY first_offset, next_offset
                                       ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS counted_to
      FROM missed_offsets WHERE found_at > now() - $1::interval) missed
GROUP BY topic ORDER BY topic
