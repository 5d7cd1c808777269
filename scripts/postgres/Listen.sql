LISTEN restante;
