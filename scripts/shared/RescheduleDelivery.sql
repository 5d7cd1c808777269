UPDATE restante_deliveries {mysql FORCE INDEX (PRIMARY)} SET lane = :lane, place = :due, token = 0, attempts = :attempts
{mssql FROM restante_deliveries WITH (FORCESEEK, ROWLOCK)} WHERE id = :key;
