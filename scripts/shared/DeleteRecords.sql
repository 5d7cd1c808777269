{delete_by_key restante_records} WHERE seq {in :seqs} {no_scan size};
