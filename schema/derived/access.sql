-- Who sees what.
--
-- A viewer is two values, which are the first arguments of these functions: a user, and the accounts of which the
-- viewer sees everything, one on a line. NULL for both means an admin. The accounts are looked up beforehand, with
-- accounts_managed, so that the planner knows when there are none and reads a plain user's runs from their index.

-- Whether the viewer sees everything of an account.
CREATE FUNCTION sees_whole(as_user text, as_accounts text, account text) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT (as_user IS NULL AND as_accounts IS NULL)
        OR (as_accounts IS NOT NULL AND account = ANY (string_to_array(as_accounts, E'\n')))
$$;

-- Whether the viewer sees a row that has a user and an account.
CREATE FUNCTION sees(as_user text, as_accounts text, "user" text, account text) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT "user" = as_user OR jobtally.sees_whole(as_user, as_accounts, account)
$$;

-- Every report reads runs through this function.
CREATE FUNCTION visible_runs(as_user text, as_accounts text) RETURNS SETOF run LANGUAGE sql STABLE AS $$
    SELECT * FROM jobtally.run WHERE jobtally.sees(as_user, as_accounts, "user", account)
$$;

-- The same with the jobs that ended while pending, which have no start.
CREATE FUNCTION visible_runs_and_unstarted(as_user text, as_accounts text) RETURNS SETOF run LANGUAGE sql STABLE AS $$
    SELECT * FROM jobtally.any_run WHERE jobtally.sees(as_user, as_accounts, "user", account)
$$;

-- The accounts in which a person has a role. It agrees with account_links, but can use an index.
CREATE FUNCTION accounts_with(person text, as_role text) RETURNS SETOF text LANGUAGE sql STABLE AS $$
    SELECT account FROM (SELECT DISTINCT ON (account) account, holds FROM jobtally.account_change
                         WHERE name = person AND role = as_role ORDER BY account, id DESC) latest
    WHERE holds
$$;

-- Gives a row if the viewer sees an account's grants and balance, as its members do too. Unlike a boolean function
-- with a subquery, this is inlined, so a list looks up the viewer's accounts only once.
CREATE FUNCTION sees_funds(as_user text, as_accounts text, account text) RETURNS SETOF boolean LANGUAGE sql STABLE AS $$
    SELECT true
    WHERE jobtally.sees_whole(as_user, as_accounts, account)
       OR account IN (SELECT * FROM jobtally.accounts_with(as_user, 'member'))
$$;

-- The accounts that a person coordinates, or the one given, with all beneath them; NULL if there are none. A name
-- with a line break in it would pass for two others, so it is left out.
CREATE FUNCTION accounts_managed(person text, given text) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- accounts_with is called in FROM, so that it is inlined into this function's cached plan.
    tops constant text[] :=
        array_remove(ARRAY(SELECT * FROM jobtally.accounts_with(person, 'coordinator')) || given, NULL);
BEGIN
    IF tops = '{}' THEN
        RETURN NULL;
    END IF;
    RETURN (SELECT coalesce(string_agg(name, E'\n' ORDER BY name), '')
            FROM (SELECT unnest(tops) COLLATE "C"
                  UNION SELECT account FROM jobtally.descendants(tops, NULL)) found (name)
            WHERE strpos(name, E'\n') = 0);
END $$;
