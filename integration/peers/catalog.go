package main

// Each engine, system and measurement has a file of its own, and an entry here.

func allEngines() []engine { return []engine{sqliteEngine(), postgresEngine(), mariadbEngine()} }

func allContenders() []contender {
	return []contender{
		restanteContender(),
		goqiteContender(),
		riverContender(),
		watermillContender(queueSchema),
		watermillContender(offsetsSchema),
		statementContender(),
		batchContender(),
	}
}

func allMeasurements() []measurement {
	return []measurement{
		{name: "compare", run: (*bench).compare},
	}
}
