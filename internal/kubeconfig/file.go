package kubeconfig

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// file is a kubeconfig, or several one after the other.
type file struct {
	CurrentContext string `yaml:"current-context"`
	Contexts       []entry
	Clusters       []entry
	Users          []entry
}

// entry is an item of one of a kubeconfig's lists. Only that list's field is set.
type entry struct {
	Name    string
	Context struct{ Cluster, User, Namespace string }
	Cluster cluster
	User    user
}

type cluster struct {
	Server     string
	CAFile     string `yaml:"certificate-authority"`
	CAData     string `yaml:"certificate-authority-data"`
	Insecure   bool   `yaml:"insecure-skip-tls-verify"`
	ServerName string `yaml:"tls-server-name"`
	ProxyURL   string `yaml:"proxy-url"`
	Extensions []struct {
		Name      string
		Extension any
	}
}

type user struct {
	Token              string
	TokenFile          string `yaml:"tokenFile"`
	CertFile           string `yaml:"client-certificate"`
	CertData           string `yaml:"client-certificate-data"`
	KeyFile            string `yaml:"client-key"`
	KeyData            string `yaml:"client-key-data"`
	Username, Password string
	Exec               *execConfig
	AuthProvider       *struct{ Name string } `yaml:"auth-provider"`

	As       string
	AsUID    string              `yaml:"as-uid"`
	AsGroups []string            `yaml:"as-groups"`
	AsExtra  map[string][]string `yaml:"as-user-extra"`
}

var lineNumber = regexp.MustCompile(`line \d+`)

// fromFiles merges the kubeconfigs as kubectl does: the first to set a name wins.
func fromFiles(opts Options) (selection, error) {
	var merged file
	var found []string
	paths := searchPaths(opts)
	if strings.ContainsAny(strings.Join(paths, ""), "\n{") { // no error may quote it, since it holds credentials
		return selection{}, errors.New("a kubeconfig's text was given in place of its path; write it to a file, and name that")
	}
	for _, path := range paths {
		f, err := readFile(path)
		if errors.Is(err, fs.ErrNotExist) && opts.File == "" {
			continue
		} else if err != nil {
			return selection{}, err
		}
		found = append(found, path)
		merged.CurrentContext = cmp.Or(merged.CurrentContext, f.CurrentContext)
		merged.Contexts = append(merged.Contexts, f.Contexts...)
		merged.Clusters = append(merged.Clusters, f.Clusters...)
		merged.Users = append(merged.Users, f.Users...)
	}
	if len(found) == 0 {
		return selection{}, fmt.Errorf("there is no service account token and no kubeconfig at %.200q; "+
			"in a pod, turn on automountServiceAccountToken, and elsewhere set KUBECONFIG", strings.Join(paths, ", "))
	}
	return merged.choose(cmp.Or(opts.Context, merged.CurrentContext), "the kubeconfig "+strings.Join(found, ", "))
}

func searchPaths(opts Options) []string {
	if opts.File != "" {
		return []string{opts.File}
	}
	if list := os.Getenv("KUBECONFIG"); list != "" {
		return filepath.SplitList(list)
	}
	if home, err := os.UserHomeDir(); err == nil {
		return []string{filepath.Join(home, ".kube", "config")}
	}
	return nil
}

// readFile reads one kubeconfig, and makes the paths in it absolute.
func readFile(path string) (f file, err error) {
	text, err := os.ReadFile(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return f, fmt.Errorf("read the kubeconfig %.200q: %w", path, pathErr.Err)
	}
	if err := yaml.Unmarshal(text, &f); err != nil { // its message may quote a credential
		return f, fmt.Errorf("%s is not a valid kubeconfig; see its %s", path, cmp.Or(lineNumber.FindString(err.Error()), "syntax"))
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	resolve := func(paths ...*string) {
		for _, p := range paths {
			if *p != "" && !filepath.IsAbs(*p) {
				*p = filepath.Join(dir, *p)
			}
		}
	}
	for i := range f.Clusters {
		resolve(&f.Clusters[i].Cluster.CAFile)
	}
	for i := range f.Users {
		u := &f.Users[i].User
		resolve(&u.TokenFile, &u.CertFile, &u.KeyFile)
		if u.Exec != nil && filepath.Base(u.Exec.Command) != u.Exec.Command { // a bare name is looked for on PATH
			resolve(&u.Exec.Command)
		}
	}
	return f, err
}

// choose returns the cluster and the user of a context.
func (f *file) choose(name, source string) (selection, error) {
	if name == "" {
		return selection{}, fmt.Errorf("%s has no current context; choose one with kubectl config use-context", source)
	}
	context, ok := find(f.Contexts, name)
	if !ok {
		return selection{}, fmt.Errorf("%s has no context %.100q; kubectl config get-contexts lists them", source, name)
	}
	cluster, _ := find(f.Clusters, context.Context.Cluster)
	if cluster.Cluster.Server == "" {
		return selection{}, fmt.Errorf("%s gives no server for the cluster %.100q", source, context.Context.Cluster)
	}
	user, ok := find(f.Users, context.Context.User)
	if !ok && context.Context.User != "" {
		return selection{}, fmt.Errorf("%s has no user %.100q", source, context.Context.User)
	}
	return selection{source: source, cluster: cluster.Cluster, user: user.User, namespace: context.Context.Namespace}, nil
}

func find(entries []entry, name string) (entry, bool) {
	if i := slices.IndexFunc(entries, func(e entry) bool { return e.Name == name }); i >= 0 {
		return entries[i], true
	}
	return entry{}, false
}
