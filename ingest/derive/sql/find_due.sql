-- Whether there is anything for claim_unsettled.sql, and for claim_refresh.sql.
SELECT json_build_object('due', (SELECT min(due_at) FROM unsettled) <= now(),
                         'refresh', (SELECT min(refresh_at) FROM unsettled) <= now())
