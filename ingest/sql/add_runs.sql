-- $1: runs, as JSON, each with its "by_node" and "days".
WITH given AS (
    SELECT item FROM jsonb_array_elements($1::jsonb) AS item
), nodes AS (
    INSERT INTO run_nodes SELECT n.* FROM given, jsonb_populate_record(NULL::run_nodes, item) n
), days AS (
    INSERT INTO run_day SELECT d.* FROM given, jsonb_populate_recordset(NULL::run_day, item->'days') d
)
INSERT INTO run SELECT r.* FROM given, jsonb_populate_record(NULL::run, item) r
