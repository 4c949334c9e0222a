-- The site's time zone, rates and pseudonyms, and the triggers that protect other tables.
--
-- The numbered files here, and then those in derived/, make a new database. A change to a numbered file needs the same
-- change for older databases, in upgrade/. An upgrade makes everything in derived/ anew.
--
-- In every table, NULL means unknown, never zero. An amount that ends in _us is in millionths of a core-second.

-- A trigger for tables that hold history.
CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION '% is append-only', TG_TABLE_NAME;
END $$;

-- A program checks the schema's version when it connects, and notes it in its session. This trigger stops the writes
-- of a program that was connected during an upgrade.
CREATE FUNCTION refuse_older_program() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    known constant integer := nullif(current_setting('jobtally.schema', true), '');
    newest constant integer := (SELECT max(version) FROM jobtally.migration WHERE known IS NOT NULL);
BEGIN
    IF newest > known THEN
        RAISE 'it now has schema version %, and this jobtally knows only up to %. Upgrade this program', newest, known;
    END IF;
    RETURN NULL;
END $$;

CREATE TABLE site (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    timezone text NOT NULL
);
INSERT INTO site (timezone) VALUES ('UTC');

-- Each rates file that was loaded.
CREATE TABLE rate_version (
    version    integer PRIMARY KEY CHECK (version > 0), -- 0 stands for the built-in rates
    valid_from timestamptz NOT NULL,
    text       text NOT NULL,
    loaded_at  timestamptz NOT NULL DEFAULT now(),
    loaded_by  text NOT NULL
);
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON rate_version EXECUTE FUNCTION refuse_change();

-- Departed users. Every writer of facts reads this table first, and so waits while a user is being pseudonymised.
CREATE TABLE pseudonym (
    id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    hash      text NOT NULL,    -- SHA-256 of the name, by which a record that comes again is known
    length    integer NOT NULL CHECK (length BETWEEN 1 AND 256), -- of the name, to find it within other text
    is_uid    boolean NOT NULL, -- the name is the user's number
    pseudonym text NOT NULL CHECK (length(pseudonym) BETWEEN 1 AND 64),
    until     timestamptz NOT NULL -- what starts later is of someone else, who was given the same name
);
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON pseudonym EXECUTE FUNCTION refuse_change();
