-- The update makes simultaneous last acknowledgements take turns.
UPDATE restante_messages {by_key_to_write} SET refs = refs - :count {seeking restante_messages} WHERE seq {in :seqs};
{delete_by_key restante_messages} WHERE seq {in :seqs} AND refs <= 0;
