-- What any database can say of itself, with or without our schema.
SELECT json_build_object('version', split_part(current_setting('server_version'), ' ', 1),
                         'read_only', current_setting('transaction_read_only')::boolean,
                         'synchronous', current_setting('synchronous_standby_names') <> '',
                         'now_ms', (extract(epoch FROM clock_timestamp()) * 1000)::bigint)
