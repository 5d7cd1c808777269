SELECT COUNT(*) AS total FROM restante_messages {by_index restante_messages_id} WHERE partition_id = :partition;
