package zkstore

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-zookeeper/zk"

	"github.com/baton/baton/internal/seam"
)

var versionLine = regexp.MustCompile(`(?i)zookeeper version: ([0-9]+(?:\.[0-9]+)*)`)

// Ping reads the root. ZooKeeper accepts any digest credentials, so a wrong
// password shows only as a refusal there.
func (d *driver) Ping(ctx context.Context) error {
	_, err := call(ctx, d, func(s *session) (struct{}, error) { return struct{}{}, s.catchUp() })
	return err
}

func (d *driver) Diagnose(ctx context.Context) (seam.Diagnosis, error) {
	return call(ctx, d, func(s *session) (seam.Diagnosis, error) {
		diagnosis, server := seam.Diagnosis{Server: "ZooKeeper"}, s.conn.Server()
		if version := versionLine.FindStringSubmatch(d.ask(ctx, server, "srvr")); version != nil {
			diagnosis.Server += " " + version[1]
		}
		diagnosis.Risks = settingRisks(d.ask(ctx, server, "conf"))
		acls, _, err := s.conn.GetACL(d.root)
		if err != nil {
			return diagnosis, at(d.root, except(err, zk.ErrNoNode, zk.ErrNoAuth))
		}
		open := func(acl zk.ACL) bool { return acl.Scheme == "world" && acl.Perms&^zk.PermRead != 0 }
		if d.digest && slices.ContainsFunc(acls, open) {
			diagnosis.Risks = append(diagnosis.Risks, seam.Risk{
				Problem:  "anyone may change " + d.root + ", so a client with other credentials is not refused, and can make a name unusable",
				Fix:      "restrict its ACL with setAcl, or use a root that does not exist yet",
				Promises: []string{"P2"},
			})
		}
		return diagnosis, nil
	})
}

// ask returns a server's answer to a four-letter command, or what there is of
// it: operators choose which commands a server takes.
func (c config) ask(ctx context.Context, server, command string) string {
	ctx, cancel := context.WithTimeout(ctx, maxHandshake)
	defer cancel()
	conn, err := c.connect(ctx, server)
	if err != nil {
		return ""
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_, _ = io.WriteString(conn, command)
	reply, _ := io.ReadAll(io.LimitReader(conn, 64<<10))
	return string(reply)
}

// settingRisks judges the answer to the conf command.
func settingRisks(conf string) []seam.Risk {
	settings := map[string]int{}
	for line := range strings.Lines(conf) {
		key, text, _ := strings.Cut(strings.TrimSpace(line), "=")
		if value, err := strconv.Atoi(text); err == nil {
			settings[key] = value
		}
	}
	tick := settings["tickTime"]
	if shortest, ok := settings["minSessionTimeout"]; !ok || shortest >= 2*tick {
		return nil
	}
	return []seam.Risk{{
		Problem: fmt.Sprintf("minSessionTimeout is under two ticks of %d ms, so in an ensemble a session that short "+
			"can expire before its leases end", tick),
		Fix:      fmt.Sprintf("set minSessionTimeout to %d or more, or use no TTL under %d ms", 2*tick, 2*tick),
		Promises: []string{"P1", "P4"},
	}}
}
