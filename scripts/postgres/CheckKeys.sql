-- A shard has another OID than its table, so the check also fails once Citus has distributed the schema.
SELECT {fail_unless_zero 1 - COUNT(*)} AS wrong FROM restante_partitions
WHERE id = :partition AND broker = :broker AND identifier = :identifier {postgres AND tableoid = CAST('{schema}.restante_partitions' AS regclass)}
  AND (CAST(:queue AS bigint) = 0 OR EXISTS (
    SELECT 1 FROM restante_queues q WHERE q.id = :queue AND q.partition_id = :partition AND q.name = :name AND q.removed + 0 = 0
      AND q.surveyed + 0 = :surveyed));
