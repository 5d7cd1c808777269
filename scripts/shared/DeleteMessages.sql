{delete_by_key restante_messages} WHERE seq {in :seqs} {no_scan refs};
