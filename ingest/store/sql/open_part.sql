-- The partition for chunks, and a session id that changes whenever observations' ids may have changed:
-- after a restart or a restore.
SELECT json_build_object('part', open_part(), 'session',
                         concat_ws(' ', pg_postmaster_start_time(), pg_backend_pid(), 'observation'::regclass::oid))
