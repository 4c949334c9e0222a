SELECT json_build_object('type', 'statement', 'data', said) FROM statement ORDER BY raw_id, cluster, digest
