package main

// Each engine, system and measurement has a file of its own, and an entry here.

func allEngines() []engine {
	return []engine{sqliteEngine(), postgresEngine(), mariadbEngine(), fileEngine(), redisEngine(), journalEngine()}
}

func allContenders() []contender {
	return []contender{
		restanteContender(),
		goqiteContender(),
		riverContender(),
		watermillContender(queueSchema),
		watermillContender(offsetsSchema),
		statementContender(),
		batchContender(),
		jetStreamContender(),
		pebbleContender(),
		streamsContender(),
		fileContender(),
	}
}

func allMeasurements() []measurement {
	return []measurement{
		{name: "compare", rounds: 9, run: (*bench).compare},
		{name: "backlog", rounds: 5, run: (*bench).measureBacklogs},
		{name: "fanout", rounds: 3, run: (*bench).measureFanOut},
		{name: "keys", rounds: 5, run: (*bench).measureKeys},
		{name: "work", rounds: 9, run: (*bench).measureWork},
		{name: "idle", run: (*bench).measureIdle},
		{name: "import", engines: []string{"sqlite"}, rounds: 3, run: (*bench).measureImport},
		{name: "soak", engines: []string{"postgres"}, run: (*bench).soak},
		{name: "held", engines: []string{"postgres", "mariadb"}, run: (*bench).measureHeld},
		{name: "counts", engines: []string{"sqlite", "postgres", "mariadb"}, rounds: 5, run: (*bench).measureCounts},
		{name: "purge", engines: []string{"sqlite", "postgres", "mariadb"}, rounds: 3, run: (*bench).measurePurge},
		{name: "round-trip", engines: []string{"postgres", "mariadb"}, rounds: 3, run: (*bench).measureRoundTrip},
		{name: "processes", engines: []string{"postgres", "mariadb"}, rounds: 3, run: (*bench).measureProcesses},
		{name: "reach", engines: []string{"journal"}, run: (*bench).measureReach},
		{name: "space", engines: []string{"sqlite"}, run: (*bench).measureSpace},
		{name: "scripts", engines: []string{"redis"}, run: (*bench).measureScripts},
	}
}
