-- Moves what versions 9 and 10 derived into the schema jobtally_old, to make room for today's tables. The documented
-- views go on reading the old tables until the upgrade ends.
CREATE SCHEMA jobtally_old;
-- Only a large table of runs has these. They call a function by its schema, so after the move no query could be planned.
DROP INDEX IF EXISTS run_by_elapsed, run_by_charge, run_by_cpu, run_by_memory, run_by_gpu;
DO $$
DECLARE
    object text;
BEGIN
    FOR object IN
        SELECT 'TABLE ' || unnest('{run,run_nodes,run_day,usage_shape,usage_sum,usage_sum_coarse,usage_sum_fine,
                                    sum_change}'::text[])
        UNION ALL
        SELECT 'ROUTINE ' || oid::regprocedure FROM pg_proc
        WHERE pronamespace = 'jobtally'::regnamespace
          AND proname = ANY ('{valid_grants,account_links,ancestry,sees_whole,sees,visible_runs,accounts_with,
              sees_funds,accounts_managed,passes,chosen_runs,ran_in,earliest_start,ratio_rank,ranks_of_job,whole_job,
              rank_jobs,rank_of,index_when_large,span_start,span_after,tally,usage_of,sums_for,digest_of,net_usage,
              mend_sum,add_to_first_pieces,add_to_sums,fold_sums,note_days,fold_at_commit,usage_stretches,
              chosen_usage,fill_sums,rebuild_sums,capped_ratio}')
        ORDER BY 1 -- A routine's name may hold that of a table, so the routines go first.
    LOOP
        EXECUTE format('ALTER %s SET SCHEMA jobtally_old', object);
    END LOOP;
END $$;

-- The ranges of raw ids whose runs have yet to be written to today's tables. The last range has no end.
CREATE TABLE jobtally_old.to_move AS
SELECT raw_id AS first_id, lead(raw_id) OVER (ORDER BY raw_id) AS next_id
FROM (SELECT raw_id, row_number() OVER (ORDER BY raw_id) AS place FROM jobtally_old.run) runs
WHERE place % 4000 = 1
GROUP BY raw_id ORDER BY raw_id;
COMMENT ON TABLE jobtally_old.to_move IS 'An upgrade has not finished. Run: jobtally init';
CREATE TABLE jobtally_old.total AS
SELECT count(*) AS ranges, (SELECT coalesce(max(id), 0) FROM ledger) AS last_entry FROM jobtally_old.to_move;
