SET {restore_settings};
