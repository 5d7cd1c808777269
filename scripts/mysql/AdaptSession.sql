SET {save_settings}, {own_settings}, sql_safe_updates = 0;
