SELECT seq FROM restante_messages {by_index restante_messages_id}
WHERE partition_id = :partition AND id {in :ids} {lock_at_once};
