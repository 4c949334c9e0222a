-- The partition for chunks, and a mark that changes whenever observations' ids may have: after a restart or a restore.
SELECT json_build_object('part', open_part(), 'mark',
                         concat_ws(' ', pg_postmaster_start_time(), pg_backend_pid(), 'observation'::regclass::oid))
