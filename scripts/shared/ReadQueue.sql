SELECT {now} AS now, {policy_columns} FROM restante_queues WHERE id = :queue;
