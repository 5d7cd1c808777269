SELECT GET_LOCK('restante', 86400);
