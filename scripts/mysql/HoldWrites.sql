SELECT version FROM restante_schema WHERE version = 2 FOR UPDATE; -- +rows
