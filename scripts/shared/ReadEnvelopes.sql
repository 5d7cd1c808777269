SELECT seq, envelope FROM restante_messages {by_key} WHERE seq {in :seqs};
