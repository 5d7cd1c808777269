-- IS TRUE and + 0 leave the planner no join, and no index but the key's.
SELECT {fail_unless_zero CAST(:count AS bigint) - COUNT(*)} AS wrong FROM restante_queues
WHERE id = ANY(ARRAY(SELECT {unnest :queues.id AS bigint[]})) AND partition_id + 0 = :partition AND removed + 0 = 0
  AND ((id, name, surveyed) IN (
    SELECT {unnest :queues.id AS bigint[]}, {unnest :queues.name AS bytea[]}, {unnest :queues.surveyed AS bigint[]})) IS TRUE;
