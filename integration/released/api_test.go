package released

import (
	"cmp"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/kepttest"
	"github.com/restante-mq/restante/storage/driver"
)

const module = "github.com/restante-mq/restante/"

// neverFrozen matches the packages that may change in any release, whatever the docs show.
var neverFrozen = regexp.MustCompile(`(^|/)(internal|integration|docs|cmd|mappings|scripts|storage/driver|storage/storagetest|adapters/socket)(/|$)`)

func TestTheNamesThatTheDocsShowAreKept(t *testing.T) {
	api := loadAPI(t, "../..")
	kepttest.CheckSome(t, "testdata/api.txt", api.kept(t), texts(api.shown(t, os.DirFS("../.."))))
}

// The file has what [api.shown] found in the first release, described as that release declared it.
func TestTheNamesThatTheFirstReleaseShowedAreKept(t *testing.T) {
	kepttest.CheckSome(t, "testdata/1/api.txt", loadAPI(t, "../..").kept(t), nil)
}

// The compiler does not tell a driver's author of a new field, so the version must.
func TestTheDriversTypesChangeOnlyWithItsVersion(t *testing.T) {
	p, err := loadAPI(t, "../..").importer.Import(module + "storage/driver")
	require.NoError(t, err)
	lines := texts(slices.DeleteFunc(describe(p, nil), func(d declaration) bool { return !isType(d) }))
	kepttest.CheckExactly(t, fmt.Sprintf("testdata/driver/%d.txt", driver.Version), lines,
		"Raise driver.Version, or delete the file if that version is unreleased")
}

// api is the exported names of the packages that can be frozen.
type api struct {
	importer     types.Importer
	declarations []declaration
}

// kept returns the declarations, and the former ones of functions whose one parameter has become an
// interface. Such a promise holds for as long as the function takes the former type.
func (a api) kept(t *testing.T) []string {
	lookUp := func(path, name string) types.Type {
		p, err := a.importer.Import(path)
		require.NoError(t, err)
		return p.Scope().Lookup(name).Type()
	}
	lines := texts(a.declarations)
	for path, former := range map[string]types.Type{
		"database":          types.NewPointer(lookUp("database/sql", "Tx")),
		"database/postgres": lookUp("github.com/jackc/pgx/v5", "Tx"),
	} {
		widened := path + ": func Tx(Querier) _"
		if slices.Contains(lines, widened) && types.AssignableTo(former, lookUp(module+path, "Querier")) {
			lines = append(lines, strings.Replace(widened, "Querier", former.String(), 1))
		}
	}
	return lines
}

// loadAPI compiles the module in a folder.
func loadAPI(t *testing.T, root string) api {
	goList := func(args ...string) []string {
		list := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
		list.Dir, list.Env, list.Stderr = root, append(os.Environ(), "CGO_ENABLED=0"), t.Output()
		output, err := list.Output()
		require.NoError(t, err)
		return strings.FieldsFunc(string(output), func(r rune) bool { return r == '\n' })
	}
	paths := slices.DeleteFunc(goList("-e", "-f", `{{if .GoFiles}}{{.ImportPath}}{{end}}`, "./..."), neverFrozen.MatchString)
	compiled := map[string]string{}
	for _, line := range goList(append([]string{"-deps", "-export", "-f", "{{.ImportPath}} {{.Export}}"}, paths...)...) {
		path, file, _ := strings.Cut(line, " ")
		compiled[path] = file
	}
	a := api{importer: importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) })}
	var packages []*types.Package
	for _, path := range paths {
		p, err := a.importer.Import(path)
		require.NoError(t, err)
		packages = append(packages, p)
	}
	rename := publicNames(packages)
	for _, p := range packages {
		a.declarations = append(a.declarations, describe(p, rename)...)
	}
	// These are the calls that only this module can make.
	a.declarations = slices.DeleteFunc(a.declarations, func(d declaration) bool { return d.top.Name() == "Internal" })
	return a
}

// publicNames returns a function that keeps the names of packages that are never frozen out
// of the record. Such a type goes by its public alias, as storage.Policy does, or by "_".
func publicNames(packages []*types.Package) func(string) string {
	aliases := map[string]string{}
	for _, p := range packages {
		for _, name := range p.Scope().Names() {
			if alias, ok := p.Scope().Lookup(name).(*types.TypeName); ok && alias.IsAlias() && alias.Exported() {
				aliases[types.TypeString(types.Unalias(alias.Type()), shortPath)] = shortPath(p) + "." + name
			}
		}
	}
	return func(name string) string {
		if neverFrozen.MatchString(name[:strings.LastIndex(name, ".")]) {
			return cmp.Or(aliases[name], "_")
		}
		return name
	}
}
