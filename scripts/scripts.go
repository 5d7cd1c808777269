// Package scripts embeds the SQL of every command in package mappings. The files
// are for reading, and may change in any release. To see a command as plain SQL, run
//
//	restante migrate sql LockReady --dsn postgres://
//
// A dialect runs <dialect>/<Command>.sql if there is one, and otherwise
// shared/<Command>.sql. The folder citus is for a schema that Citus has distributed,
// and falls back on postgres first. A script with only a comment runs nothing.
//
// A script is SQL, with these additions:
//
//   - :name is the command's field with that db tag, and :rows.name a field of each
//     element of a list. :host_clock is this host's time.
//   - [[text]] is repeated, with commas between, for each element of the list that it
//     names. A list too long for one statement takes several. Outside these brackets
//     a list is passed as an array. Text that begins with OR is repeated without commas.
//   - {mysql text} is text for that dialect alone, and likewise for each other folder.
//   - {macro} or {macro argument} is defined in the dialect's macros.txt, or else in
//     shared/macros.txt, which explains them. In a definition, % is the argument.
//   - {schema} is the quoted name of the schema. A table needs none: the schema is put
//     before each name that is restante_ and one more word, and before Messaging_Message.
//
// A lane is a number: 0 ready, 1 delayed, 2 in flight, 3 dead, 4 expired and 5 blocked. Lanes 6 and 7
// have what a caller's transaction has removed, and left for the store to finish: see mappings.Delivery.
//
// A statement ends with a semicolon at the end of a line, unless the next line is
// indented. Each statement of a mappings.Query gives rows, and none of a mappings.Exec
// does. One that differs from its command declares so by ending in "; -- +rows" or
// "; -- +no rows". Any other comment has a line to itself.
package scripts

import (
	"embed"
	"io/fs"
)

//go:embed */*.sql */macros.txt
var files embed.FS

// Files returns the scripts, in a folder for each dialect and one named shared.
func Files() fs.FS { return files }
