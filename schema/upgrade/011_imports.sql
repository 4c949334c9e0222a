-- The records that are stored already count as brought by no import. A constant default rewrites no rows.
ALTER TABLE statement ADD imports integer[] NOT NULL DEFAULT '{0}';

CREATE TABLE import (
    id      integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    file    text NOT NULL,
    posted  timestamptz NOT NULL DEFAULT now(),
    author  text NOT NULL,
    records bigint
);
CREATE TRIGGER append_only BEFORE UPDATE OF id, file, posted, author OR DELETE OR TRUNCATE ON import
EXECUTE FUNCTION refuse_change();
