-- What makes balances quick: a rollup of the ledger, and a cache of the balances themselves. Writers bring both up to
-- date now and then, in ingest/derive/balance_cache.c. Readers take what has changed since into account.

CREATE TABLE balance_state (
    only_row       boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    rolled_up_to   bigint NOT NULL DEFAULT 0,                 -- the last ledger entry that ledger_month has
    cached_for     date,                                      -- the day of the table balance; NULL if it is not kept
    cache_again_at timestamptz NOT NULL DEFAULT '-infinity'   -- limits the time that is spent on the cache
);
INSERT INTO balance_state DEFAULT VALUES;

-- The rollup ---------------------------------------------------------------------------------------------------------

-- An account's net use on each day of a month, as "DAY:AMOUNT DAY:AMOUNT", with amounts as in allocation.amount_us.
-- A balance may need every day of every account, and a row for each day would take ten times as long to read.
CREATE TABLE ledger_month (
    unit    text COLLATE "C" NOT NULL,
    month   date NOT NULL,
    account text COLLATE "C" NOT NULL,
    days    text NOT NULL,
    PRIMARY KEY (unit, month, account)
);
CREATE INDEX ON ledger_month (account);

-- One day's use in that form. It has no row for a unit of which nothing was used.
CREATE FUNCTION use_by_unit(day date, charged_us numeric, gpu_ms numeric)
RETURNS TABLE (unit text, month date, days text) LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT unit, day - number + 1, number || ':' || us
    FROM (VALUES ('charged_hours', charged_us), ('gpu_hours', gpu_ms * 1000)) amounts (unit, us),
         LATERAL (SELECT date_part('day', day::timestamp)::integer) of_month (number)
    WHERE us <> 0
$$;

-- Adds up the amounts that such a text has for the same day.
CREATE FUNCTION sum_by_day(days text) RETURNS TABLE (day integer, us numeric) LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT split_part(item, ':', 1)::integer, sum(split_part(item, ':', 2)::numeric)
    FROM unnest(string_to_array(days, ' ')) item GROUP BY 1
$$;

-- Entries are not committed in the order of their ids. Whoever holds this lock alone knows that no lower id is to come.
CREATE FUNCTION share_ledger_lock() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(1785684596, 4);
    RETURN NULL;
END $$;
CREATE TRIGGER posting BEFORE INSERT ON ledger EXECUTE FUNCTION share_ledger_lock();

-- The cache ----------------------------------------------------------------------------------------------------------

CREATE TABLE balance (
    account text COLLATE "C" NOT NULL,
    unit    text COLLATE "C" NOT NULL,
    figures json NOT NULL,
    PRIMARY KEY (account, unit)
);

-- A row for each change that the cache lacks, apart from the ledger's entries after rolled_up_to. It has the most that
-- the change can take from any balance. A change of grants or of the tree has no such bound.
CREATE TABLE balance_change (
    charged_us numeric,
    gpu_ms     numeric
);

CREATE FUNCTION log_balance_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_TABLE_NAME = 'run_day' THEN
        INSERT INTO jobtally.balance_change VALUES (coalesce(NEW.charged_us, 0), coalesce(NEW.gpu_ms, 0));
    ELSE
        INSERT INTO jobtally.balance_change DEFAULT VALUES;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER balances AFTER INSERT ON allocation EXECUTE FUNCTION log_balance_change();
CREATE TRIGGER balances AFTER INSERT ON revocation EXECUTE FUNCTION log_balance_change();
CREATE TRIGGER balances AFTER INSERT ON account_change FOR EACH ROW WHEN (NEW.role = 'parent')
    EXECUTE FUNCTION log_balance_change();
CREATE TRIGGER running_added AFTER INSERT ON run_day FOR EACH ROW WHEN (NEW.provisional AND NOT NEW.booked)
    EXECUTE FUNCTION log_balance_change();
CREATE TRIGGER running_removed AFTER DELETE ON run_day FOR EACH ROW WHEN (OLD.provisional AND NOT OLD.booked)
    EXECUTE FUNCTION log_balance_change();
CREATE INDEX run_day_running ON run_day (account) WHERE provisional AND NOT booked;

-- Whether the cache is of today's grants and tree, whether it has all use too, and the most that the use which it
-- lacks can take from a balance. The upper bound on id tells the planner that few entries are wanted.
CREATE VIEW balance_lag AS
SELECT coalesce(cached_for = (now() AT TIME ZONE timezone)::date, false) AND unbounded = 0 AS usable,
       changes = 0 AS complete, charged_us, gpu_us
FROM site, balance_state, LATERAL (
    SELECT count(*) AS changes, count(*) - count(charged_us) AS unbounded,
           coalesce(sum(greatest(charged_us, 0)), 0) AS charged_us, coalesce(sum(greatest(gpu_ms, 0)), 0) * 1000 AS gpu_us
    FROM (SELECT charged_us, gpu_ms FROM balance_change
          UNION ALL
          SELECT charged_us, gpu_ms FROM ledger WHERE id > rolled_up_to AND id <= (SELECT max(id) FROM ledger)) lacking
) sums;
