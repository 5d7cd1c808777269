{delete_by_key restante_remembered} WHERE partition_id = :partition AND id {in :ids} {no_scan digest};
