package surface_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A layer is some packages, and all that they may import besides the standard library.
// A path stands for itself and everything below it. Those of this module are relative
// to it, and "." is the root package alone.
type layer struct {
	packages  string
	mayImport string
}

const (
	bottom  = "internal/core internal/format "
	library = bottom + ". "
	stores  = library + "store/internal "
	redis   = "github.com/redis/go-redis/v9 "
	pgx     = "github.com/jackc/pgx/v5 "
	mysql   = "github.com/go-sql-driver/mysql "
	sqlite  = "modernc.org/sqlite "
	etcd    = "go.etcd.io/etcd google.golang.org/grpc "
	group   = "golang.org/x/sync "
	command = library + "cmd/baton batoncron internal/storeurl internal/textfile internal/workload golang.org/x/sys golang.org/x/term " + group
)

// layers goes from the bottom up. The most specific entry for a package counts.
var layers = []layer{
	{"internal/core/seam", ""},
	{"internal/core/engine internal/core/queue", "internal/core/seam internal/core/tuning"},
	{"internal/format", "internal/core/seam"},
	{"internal/core", bottom},
	{"internal/textfile", "golang.org/x/text"},
	{".", bottom},

	{"store/internal", bottom + "store/internal"},
	{"store/internal/redisnode", bottom + "store/internal " + redis},
	{"store/memstore", stores},
	{"store/redisstore store/redlock", stores + redis},
	{"store/pgstore", stores + pgx},
	{"store/mysqlstore", stores + mysql},
	{"store/sqlitestore", stores + sqlite},
	{"store/etcdstore", stores + etcd + group},
	{"store/zkstore", stores + "github.com/go-zookeeper/zk " + group},
	{"store/kubestore", stores + "store/kubestore internal/textfile go.yaml.in/yaml/v3"},

	{"rowlock", library},
	{"batoncron", library + "github.com/robfig/cron/v3"},
	{"batonotel", ". go.opentelemetry.io/otel"},
	{"batontest", library + "store/memstore"},

	{"internal/storeurl", library + "store internal/textfile " + redis + pgx + mysql + etcd + "go.uber.org/zap"},
	{"batonurl", ". internal/storeurl"},

	{"internal/workload", "golang.org/x/sys"},
	{"cmd/baton", command},
	{"cmd/baton/internal/command", command + "github.com/spf13 github.com/mattn/go-runewidth github.com/schollz/progressbar/v3 " +
		redis + mysql + sqlite + "google.golang.org/grpc/grpclog"}, // it sets these libraries' process-wide options
	{"examples", ". batonurl rowlock " + pgx + mysql + sqlite + group},
	{"internal/testkit", bottom},
	{"internal/testkit/forgetful", bottom + "store/memstore"},
	{"internal/testkit/scene", ". internal/testkit/await"},
}

func covers(pattern, path string) bool {
	return path == pattern || strings.HasPrefix(path, pattern+"/")
}

func relative(path string) string {
	if path == module {
		return "."
	}
	return strings.TrimPrefix(path, module+"/")
}

func layerOf(pkg string) (found layer, ok bool) {
	longest := 0
	for _, l := range layers {
		for pattern := range strings.FieldsSeq(l.packages) {
			if covers(pattern, pkg) && len(pattern) > longest {
				found, longest = l, len(pattern)
			}
		}
	}
	return found, longest > 0
}

func TestEachPackageImportsOnlyWhatItsLayerMay(t *testing.T) {
	for _, system := range []string{"linux", "darwin", "windows"} {
		t.Setenv("GOOS", system)
		for _, line := range goList(t, "-e", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...") {
			paths := strings.Fields(line)
			pkg := relative(paths[0])
			l, ok := layerOf(pkg)
			if !ok {
				t.Errorf("%s is in no layer", pkg)
				continue
			}
			for _, path := range paths[1:] {
				host, _, _ := strings.Cut(path, "/")
				allowed := slices.ContainsFunc(strings.Fields(l.mayImport), func(pattern string) bool { return covers(pattern, relative(path)) })
				if standard := !strings.Contains(host, "."); !standard && !allowed {
					t.Errorf("on %s, %s imports %s", system, pkg, relative(path))
				}
			}
		}
	}
}

func TestGoModRequiresNothingForTestsAlone(t *testing.T) {
	linked := goList(t, "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", "./...")
	for _, path := range goList(t, "-m", "-f", "{{if not .Indirect}}{{.Path}}{{end}}", "all") {
		if !slices.Contains(linked, path) {
			t.Errorf("go.mod requires %s, which only tests use", path)
		}
	}
}

// Tidying a program also fetches what the tests of its imports need, so one
// careless import in a store's tests would bring in every other store's client.
func TestProgramWithOneStoreDownloadsOnlyItsClient(t *testing.T) {
	root, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	clients := map[string]string{
		"redisstore": redis, "redlock": redis, "pgstore": pgx, "mysqlstore": mysql, "sqlitestore": sqlite,
		"etcdstore": "go.etcd.io/etcd/client/v3 ", "zkstore": "github.com/go-zookeeper/zk ", "kubestore": "", "memstore": "",
	}
	for store, own := range clients {
		sums := tidySums(t, root, store)
		for _, client := range clients {
			if client != own && client != "" && strings.Contains(sums, client) {
				t.Errorf("a program with %s downloads %s", store, client)
			}
		}
		if lines := strings.Count(sums, "\n"); own == redis && lines > 30 {
			t.Errorf("a program with %s has %d lines of go.sum:\n%s", store, lines, sums)
		}
	}
}

// tidySums returns the go.sum of a program that imports the root package and a store.
func tidySums(t *testing.T, root, store string) string {
	t.Helper()
	dir := t.TempDir()
	known, err := os.ReadFile(filepath.Join(root, "go.sum")) // with these, no checksum has to be looked up
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"go.sum":  string(known),
		"go.mod":  "module shop\ngo 1.26.0\nrequire " + module + " v0.0.0\nreplace " + module + " => " + root + "\n",
		"main.go": "package main\nimport _ \"" + module + "\"\nimport _ \"" + module + "/store/" + store + "\"\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if out, err := exec.Command("go", "-C", dir, "mod", "tidy").CombinedOutput(); err != nil {
		t.Fatalf("go mod tidy with %s: %v\n%s", store, err, out)
	}
	sums, err := os.ReadFile(filepath.Join(dir, "go.sum"))
	if err != nil {
		t.Fatal(err)
	}
	return string(sums)
}
