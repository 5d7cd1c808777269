SELECT seq, id, envelope, body FROM restante_messages {by_key_to_write} WHERE seq {in :seqs};
