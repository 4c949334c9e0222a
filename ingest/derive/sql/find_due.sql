-- Whether there is anything for claim_unsettled.sql, claim_refresh.sql and claim_history.sql.
SELECT json_build_object('due', (SELECT min(due_at) FROM unsettled) <= now(),
                         'refresh', (SELECT min(refresh_at) FROM unsettled) <= now(),
                         'history', (SELECT max(due_at) FROM unsettled) = 'infinity')
