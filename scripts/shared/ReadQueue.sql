SELECT {now} AS now, {policy_columns},
  CASE WHEN {first_place 1} <= {now} OR {first_place 2} <= {now} THEN 1 ELSE 0 END AS due
FROM restante_queues
WHERE id = :queue;
