-- An index whose name starts with reader_ serves only reports, and takes a run's entries in scattered places. Building
-- it anew is many times quicker than keeping it up while a large share of all runs is written. So these indexes are
-- suspended until a site has enough jobs to need them, and again during such a write. See ingest/derive/upkeep.h.
CREATE TABLE suspended_index (definition text NOT NULL);

-- Gives false if a long query is in the way. The timeout is short, because all other queries wait behind this one.
CREATE FUNCTION suspend_indexes() RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER
SET search_path = jobtally, pg_temp SET lock_timeout = '100ms' AS $$
DECLARE
    found_index regclass;
BEGIN
    FOR found_index IN SELECT oid FROM pg_class
                       WHERE relnamespace = 'jobtally'::regnamespace AND relkind = 'i' AND relname ^@ 'reader_' LOOP
        INSERT INTO suspended_index VALUES (pg_get_indexdef(found_index));
        EXECUTE format('DROP INDEX %s', found_index);
    END LOOP;
    RETURN true;
EXCEPTION WHEN lock_not_available THEN
    RETURN false;
END $$;

-- Builds one of them, and gives false if none is left. Writers of its table wait meanwhile; readers do not.
CREATE FUNCTION restore_index() RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER
SET search_path = jobtally, pg_temp SET maintenance_work_mem = '256MB' AS $$
DECLARE
    command text;
BEGIN
    DELETE FROM suspended_index WHERE ctid = (SELECT ctid FROM suspended_index LIMIT 1 FOR UPDATE SKIP LOCKED)
    RETURNING definition INTO command;
    IF command IS NULL THEN
        RETURN false;
    END IF;
    BEGIN
        EXECUTE command;
    EXCEPTION WHEN undefined_object OR invalid_schema_name THEN
        NULL; -- pg_trgm has gone meanwhile, and reports can do without its index.
    END;
    IF NOT EXISTS (TABLE suspended_index) THEN
        ANALYZE job, earlier_run;
    END IF;
    RETURN true;
END $$;

SELECT suspend_indexes();
