-- Every connection starts with this, so that no server's or user's defaults change what a query means.
SET search_path = jobtally;
SET timezone = 'UTC';
SET datestyle = 'ISO';
SET client_encoding = 'UTF8';
SET client_min_messages = 'error';
SET default_transaction_isolation = 'read committed';
SET jit = off;
-- Records are dropped from spools and Kafka once a commit returns, so a commit must be on disk, and on any
-- synchronous standby.
SELECT set_config('synchronous_commit', 'on', false)
WHERE current_setting('synchronous_commit') IN ('off', 'local');
-- With the kernel's defaults, a client whose machine or network has died would keep its locks for over two hours.
SELECT set_config(name, most::text, false)
FROM (VALUES ('tcp_keepalives_idle', 60), ('tcp_keepalives_interval', 10), ('tcp_keepalives_count', 6)) bound (name, most)
WHERE current_setting(name)::integer > most;
